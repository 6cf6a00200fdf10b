#pragma once

#include "cli/arguments.hpp"

namespace ranksim::cli {

// Throws InputError if a report would replace an input. From then on, a signal that cancels the
// command removes the reports of an earlier one, so that nobody takes them for its verdict.
void guard_reports(const Arguments& arguments);

}  // namespace ranksim::cli
