#pragma once

#include <string_view>

#include "sim/model/state.hpp"

namespace ranksim::scenario {

// The `rank_error` for the exception that is being handled, as "`verb` type: text".
[[nodiscard]] model::Fault fault_of_current_exception(std::string_view verb);

// "exited with status 3", "was killed by signal 6 (Aborted)", for a status from waitpid.
[[nodiscard]] std::string describe_exit(int status);

// Why a run that --time has ended is undecided.
[[nodiscard]] std::string describe_time_up(double time_s);

}  // namespace ranksim::scenario
