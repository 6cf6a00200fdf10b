#pragma once

#include <memory>
#include <string_view>

namespace ranksim::detail {

// How a test framework's failed assertions become the `rank_error` of the rank that made them.
// The host keeps what a catcher returns alive for the length of each run.
using AssertionCatcher = std::shared_ptr<void> (*)();

bool set_assertion_catcher(AssertionCatcher catcher);

// Blames the rank that is running on this thread.
void note_failed_assertion(std::string_view file, int line, std::string_view message);

}  // namespace ranksim::detail
