#pragma once

#include <string>

#include "ranksim/outcome.hpp"
#include "real/launcher.hpp"
#include "sim/hosts/fiber/runner.hpp"

namespace ranksim::real {

// Runs a case on the real library, and adds what happened to its simulated outcome. A clean
// outcome becomes a finding if the real run disagrees, and undecided if it cannot be made.
// Returns the seconds that the real run took.
double add_real_run(Outcome& simulated, const fiber::Runner& runner, const cases::Case& input,
                    Launcher& launcher, double patience_s);

// The same for a run that cannot be made.
void add_skipped_run(Outcome& simulated, Rules backend, const std::string& why);

}  // namespace ranksim::real
