#pragma once

#include <vector>

#include "ranksim/outcome.hpp"
#include "sim/model/checks/check.hpp"

namespace ranksim::model {

// The errors so far, in the order below.
[[nodiscard]] std::vector<Finding> find_errors(const State& state);

// Explains a run in which no rank can move. The findings depend on the state alone, and not on
// the schedule that led to it: faults of single ranks come first, then mismatches, missing ranks
// and deadlocks, with ties going to the lowest rank; then the warnings. `noticed` holds what was
// found in calls that went ahead.
void diagnose(const State& state, const Checks& checks, std::vector<Finding> noticed,
              Outcome& outcome);

}  // namespace ranksim::model
