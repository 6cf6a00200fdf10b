#pragma once

#include <vector>

#include "sim/model/state.hpp"

namespace ranksim::model {

// The started operations that keep a rank's later calls from ever starting.
[[nodiscard]] std::vector<const Operation*> blockers_of(const State& state, Rank rank);

// Explains calls that wait for ever: as `missing_rank` where a peer has ended, and as `deadlock`
// where the waits form a cycle. `explained` marks, by id, the groups whose collective has a
// mismatch; a wait that leads there, or to a rank with a fault, is only a consequence.
[[nodiscard]] std::vector<Finding> describe_waits(const State& state,
                                                  const std::vector<bool>& explained);

}  // namespace ranksim::model
