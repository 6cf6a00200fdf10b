#pragma once

#include <span>
#include <string>

#include "ranksim/outcome.hpp"
#include "sim/cases/case_file.hpp"
#include "sim/model/allowances.hpp"

// All that sets a verdict.
namespace ranksim::judge {

[[nodiscard]] bool has_error(const Outcome& outcome);

// At the end of a run. Under `strict`, warnings become errors. An allowed finding that is still
// among the findings has stopped the run, and stays.
void settle_verdict(Outcome& outcome, bool strict, std::span<const model::Allowance> allowances);

// Unless there is an error, the verdict becomes `undecided`. An earlier reason stays.
void leave_undecided(Outcome& outcome, std::string reason);

[[nodiscard]] Outcome undecided(std::string reason);

// What was asked for could not be done, whatever was found on the way.
void withhold_verdict(Outcome& outcome, std::string reason);

// Puts an error ahead of the other findings, or if it is allowed, among the notices.
void lead_with(Outcome& outcome, Finding finding,
               std::span<const model::Allowance> allowances = {});

// Before the verdict is settled: errors go ahead of the other findings, warnings behind them, and
// those that are allowed among the notices.
void add_findings(Outcome& outcome, std::vector<Finding> findings,
                  std::span<const model::Allowance> allowances);

// For a program that starts ranks several times: takes over what a clean run before this one
// showed.
void follow(Outcome& later, const Outcome& earlier);

// For a replay: names the file, and says so if the saved finding is gone or has changed.
void compare_with_saved(Outcome& outcome, const cases::CaseFile& saved);

// Unless it is a finding already, the outcome becomes one if the real run disagrees, and undecided
// if that could not be made. Sides that differ only in their ranks are folded.
void compare_with_real(Outcome& simulated, detail::RealRun real);

// Why a run that --time has ended is undecided.
[[nodiscard]] std::string describe_time_up(double time_s);

}  // namespace ranksim::judge
