#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "sim/model/call.hpp"

namespace ranksim::model {

// What one rank gave to a reduction.
struct Contribution {
  Contribution(const Call& call, const std::byte* input, std::size_t bytes);

  std::shared_ptr<const CallExtras> extras;
  std::uint64_t content;
  std::uint64_t content_in_any_order = 0;
};

// An experiment, for values that no key names: what a rank gave when each rank had a hash seed of
// its own, and when all had one. The contents serve as the keys.
[[nodiscard]] std::optional<Finding> find_crossing(Rank rank, std::span<const Contribution> mixed,
                                                   std::span<const Contribution> uniform);

}  // namespace ranksim::model
