#pragma once

#include "cli/arguments.hpp"
#include "real/launcher.hpp"

namespace ranksim::cli {

[[nodiscard]] real::LaunchOptions launch_options(const Arguments& arguments);

// Every scenario and saved case, simulated and real, side by side. Returns the exit code.
int validate_command(const Arguments& arguments);

}  // namespace ranksim::cli
