#pragma once

#include "ranksim/outcome.hpp"

namespace ranksim::report {

// Reads the text of each frame's line from its file, where there is one.
void add_sources(Outcome& outcome);

}  // namespace ranksim::report
