#pragma once

#include "sim/scenario/case.hpp"
#include "sim/scenario/host.hpp"

namespace ranksim::scenario {

// Runs a case, and judges it against the reference: one rank that is given each row once.
//
// A case whose reference raises is outside what the code accepts, and comes back `undecided`.
// A result that differs from the reference is no finding where another order of the batches,
// rounding, or other generator seeds would explain the difference.
[[nodiscard]] Outcome evaluate(const detail::ScenarioSpec& spec, const Case& input,
                               const Settings& settings, Host host);

// Fills in what a report says about the run itself: its scenario, rules, seed and shards.
void describe_run(Outcome& outcome, const detail::ScenarioSpec& spec, const Case& input,
                  const Settings& settings);

}  // namespace ranksim::scenario
