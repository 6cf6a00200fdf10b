#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ranksim/scenario.hpp"

namespace ranksim::judge {

// For results of a real library, whose kernels and orders of summing cannot be run here: how far a
// float may stray when the narrowest float dtype involved has this epsilon.
[[nodiscard]] detail::Tolerance tolerance_on_real(double epsilon, int ranks);

// Of the narrowest float dtype in a result.
[[nodiscard]] double coarsest_epsilon(const Result& result);

[[nodiscard]] bool is_nan(Scalar value);
[[nodiscard]] bool is_finite(Scalar value);

// Integers must be equal, floats within the tolerance, and NaN equals NaN.
[[nodiscard]] bool is_close(Scalar actual, Scalar expected, detail::Tolerance tolerance);

// How far a result's values may lie from the expected ones. Any one of its parts will do.
struct Leeway {
  detail::Tolerance tolerance{};
  bool last_places = false;  // a few units in the last place of a float's own dtype

  // Measured gaps. An infinite one also admits NaN.
  std::map<std::string, double, std::less<>> at_path{};
  double anywhere = 0;  // for a float whose place is not known

  [[nodiscard]] bool admits(Scalar actual, Scalar expected, std::string_view path) const;
  [[nodiscard]] bool admits(Scalar actual, Scalar expected) const;
};

// The path of the first entry in which two results differ, or that only one has. The order of the
// entries does not count.
[[nodiscard]] std::optional<std::string> find_difference(const Result& actual,
                                                         const Result& expected,
                                                         const Leeway& leeway);

[[nodiscard]] std::optional<Scalar> value_at(const Result& result, std::string_view path);

// For each of the expected entries, what a result holds at its path.
[[nodiscard]] std::vector<std::optional<Scalar>> aligned(const Result& result,
                                                         const Result& expected);

}  // namespace ranksim::judge
