#pragma once

#include <functional>

#include "cli/arguments.hpp"
#include "sim/report/validation.hpp"

namespace ranksim::cli {

enum ExitCode : int { kClean = 0, kFinding = 1, kBadInput = 2, kUndecided = 3 };

[[nodiscard]] ExitCode exit_code_of(Verdict verdict);

// Prints the report, writes the files that were asked for, and returns the exit code.
int publish(const Outcome& outcome, const Arguments& arguments);
int publish(const report::ValidationReport& report, const Arguments& arguments);

// Runs a command, and turns what it throws into a one-line message and an exit code. Once the
// arguments are known, an undecided end is written to the report files too, in place of older
// reports.
int guarded(const std::optional<Arguments>& arguments, const std::function<int()>& command);

}  // namespace ranksim::cli
