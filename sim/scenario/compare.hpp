#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ranksim/scenario.hpp"

namespace ranksim::scenario {

// How far a float may stray when the narrowest float dtype involved has this epsilon.
[[nodiscard]] detail::Tolerance default_tolerance(double epsilon, int ranks);

// Of the narrowest float dtype in a result.
[[nodiscard]] double coarsest_epsilon(const Result& result);

[[nodiscard]] bool is_nan(Scalar value);
[[nodiscard]] bool is_close(Scalar actual, Scalar expected, detail::Tolerance tolerance);

// The path of the first entry in which two results differ, or that only one has. Integers must be
// equal, floats within the tolerance, and NaN equals NaN. The order of the entries does not count.
[[nodiscard]] std::optional<std::string> find_difference(const Result& actual,
                                                         const Result& expected,
                                                         detail::Tolerance tolerance);

[[nodiscard]] std::optional<Scalar> value_at(const Result& result, std::string_view path);

}  // namespace ranksim::scenario
