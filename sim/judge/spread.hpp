#pragma once

#include <vector>

#include "sim/judge/compare.hpp"

namespace ranksim::judge {

// Results of several runs that are all right, to judge another result by.
using Spread = std::vector<Result>;

[[nodiscard]] bool varies(const Spread& runs, const Leeway& leeway);

// Whether two results hold the same values, at whatever paths.
[[nodiscard]] bool is_permutation(const Result& a, const Result& b, const Leeway& leeway);

// Whether the runs list the same values in more than one order, as a metric that returns its rows
// does.
[[nodiscard]] bool lists_rows(const Spread& runs, const Leeway& leeway);

// For such runs: whether a result holds their values in some order, and keeps together the values
// that they keep together, as a row's label and its score.
[[nodiscard]] bool has_same_rows(const Result& result, const Spread& runs, const Leeway& leeway);

// Whether each entry lies within the range that the runs cover at its path.
[[nodiscard]] bool lies_within(const Result& result, const Spread& runs, const Leeway& leeway);

// Whether two sets of random results could be draws from one distribution. It errs toward yes.
[[nodiscard]] bool could_be_alike(const Spread& a, const Spread& b, const Leeway& leeway);

}  // namespace ranksim::judge
