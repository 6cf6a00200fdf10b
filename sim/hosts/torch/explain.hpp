#pragma once

#include <map>

#include "ranksim/outcome.hpp"
#include "sim/hosts/server/service.hpp"
#include "sim/model/world.hpp"

namespace ranksim::torch {

using namespace server;

// Adds to the first finding what may lie behind it: an exception that a rank swallowed, or
// generators that began alike and have drifted apart.
void add_causes(Outcome& outcome, const std::map<Rank, Remarks>& remarks);

// Adds to the first finding which state of a metric the ranks that are stuck were syncing.
void name_synced_states(Outcome& outcome, const model::World& world);

// Once ranks disagree about a group, their waits say nothing more.
void drop_consequences(Outcome& outcome);

// Why a run is undecided if nobody joined a group. `ending` is as in "rank 0 exited with status 1".
[[nodiscard]] std::string describe_no_group(std::string_view ending);

}  // namespace ranksim::torch
