#pragma once

#include <optional>
#include <string_view>

#include "ranksim/outcome.hpp"

// What an outcome is to say beside another run of the same case.
namespace ranksim::scenario {

// Says so if the finding that a case was saved with is gone or has changed.
void compare_with_saved(Outcome& outcome, std::string_view kind, std::string_view message);

// Unless it is a finding already, the outcome becomes one if the real run disagrees, and undecided
// if that could not be made.
void compare_with_real(Outcome& simulated, detail::RealRun real);

}  // namespace ranksim::scenario
