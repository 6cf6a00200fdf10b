// The public ways to search and replay, in this process.

#include "ranksim/check.hpp"

#include "fuzz/campaign.hpp"
#include "fuzz/saved_cases.hpp"

namespace ranksim {
Outcome check(const Scenario& scenario, const CheckOptions& options) {
  Outcome outcome;
  fuzz::Campaign campaign(scenario, options, false);
  fuzz::run_campaign(campaign, [&](Outcome found) {
    outcome = std::move(found);
    return 0;
  });
  return outcome;
}

Outcome replay(const Scenario& scenario, const std::string& case_file) {
  scenario::CaseFile saved = scenario::read_case_file(case_file);
  const fuzz::Subject subject(scenario, {saved.rules, saved.strict}, false);
  saved.input = scenario::fit_case(saved, subject.spec());
  Outcome outcome = subject.outcome(saved.input);
  fuzz::note_replay(outcome, subject.spec(), saved);
  return outcome;
}

}  // namespace ranksim
