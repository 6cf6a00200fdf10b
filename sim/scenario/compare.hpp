#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "ranksim/scenario.hpp"

namespace ranksim::scenario {

// How far a float may stray when the narrowest float dtype involved has this epsilon.
[[nodiscard]] detail::Tolerance default_tolerance(double epsilon, int ranks);

// Of the narrowest float dtype in a result.
[[nodiscard]] double coarsest_epsilon(const Result& result);

// The path of the first entry in which two results differ, or that only one has. Integers must be
// equal, floats within the tolerance, and NaN equals NaN. The order of the entries does not count.
[[nodiscard]] std::optional<std::string> find_difference(const Result& actual,
                                                         const Result& expected,
                                                         detail::Tolerance tolerance);

[[nodiscard]] std::optional<Scalar> value_at(const Result& result, std::string_view path);

// The range that each entry covers over several runs.
class Spread {
 public:
  void add(const Result& result);

  // Whether the runs could all be of one computation: at every path, the two ranges overlap once
  // each is stretched by its own width and by the tolerance.
  [[nodiscard]] bool overlaps(const Spread& other, detail::Tolerance tolerance) const;

 private:
  struct Range {
    std::optional<Scalar> low;  // of the values that are not NaN
    std::optional<Scalar> high;
    bool has_nan = false;
    int runs = 0;  // that had this path
  };

  static bool overlap(const Range& a, const Range& b, detail::Tolerance tolerance);

  std::map<std::string, Range> ranges_;
  int runs_ = 0;
};

}  // namespace ranksim::scenario
