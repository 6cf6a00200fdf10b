#pragma once

#include <map>

#include "ranksim/outcome.hpp"
#include "sim/process/protocol.hpp"

namespace ranksim::process {

// Adds to the first finding what may lie behind it: an exception that a rank swallowed, or
// generators that began alike and have drifted apart.
void add_causes(Outcome& outcome, const std::map<Rank, Remarks>& remarks);

// Once ranks disagree about a group, their waits say nothing more.
void drop_consequences(Outcome& outcome);

// Reads the text of each frame's line from its file, where there is one.
void add_sources(Outcome& outcome);

// Why a run is undecided, with `who` as in "rank 3".
[[nodiscard]] std::string describe_lack(std::string_view who, const Unsupported& lack);

// "exited with status 3", "was killed by signal 6 (Aborted)", for a status from waitpid.
[[nodiscard]] std::string describe_exit(int status);

}  // namespace ranksim::process
