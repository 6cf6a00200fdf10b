#pragma once

#include <optional>
#include <string>

#include "sim/judge/rounding_gauge.hpp"
#include "sim/judge/trials.hpp"

namespace ranksim::judge {

// The results are right if it has no finding and its grounds are `checked`.
struct Comparison {
  std::optional<Finding> finding{};
  detail::Grounds grounds = detail::Grounds::checked;
  std::string reason{};
};

// Compares the ranks' results with the reference's, and asks for whatever further runs it takes to
// tell a fault from rounding, from the order of the batches and from chance. Results of a real
// library cannot be drawn again.
[[nodiscard]] Comparison compare(Trials& trials, const Standard& standard, const Trial& trial,
                                 const Trial& reference, bool is_real);

[[nodiscard]] RoundingGauge::Setting gauge_setting(const Trials& trials, const Standard& standard,
                                                   const Trial& actual, const Trial& expected);

}  // namespace ranksim::judge
