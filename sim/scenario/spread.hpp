#pragma once

#include <vector>

#include "ranksim/scenario.hpp"

namespace ranksim::scenario {

// Results of several runs that are all right, to judge another result by.
using Spread = std::vector<Result>;

// Whether the runs list the same values in more than one order, as a metric that returns its rows
// does.
[[nodiscard]] bool lists_rows(const Spread& runs, detail::Tolerance tolerance);

// For such runs: whether a result holds their values in some order, and keeps together the values
// that they keep together, as a row's label and its score.
[[nodiscard]] bool has_same_rows(const Result& result, const Spread& runs,
                                 detail::Tolerance tolerance);

// Whether each entry lies within the range that the runs cover at its path.
[[nodiscard]] bool lies_within(const Result& result, const Spread& runs,
                               detail::Tolerance tolerance);

// The runs, and two more that lie `margin` times each float's range beyond its two ends.
[[nodiscard]] Spread widened(Spread runs, double margin);

// Whether two sets of random results could be draws from one distribution. It errs toward yes.
[[nodiscard]] bool could_be_alike(const Spread& a, const Spread& b, detail::Tolerance tolerance);

}  // namespace ranksim::scenario
