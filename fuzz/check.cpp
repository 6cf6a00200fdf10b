// The public ways to search and replay, in this process.

#include "ranksim/check.hpp"

#include "fuzz/campaign.hpp"
#include "fuzz/saved_cases.hpp"

namespace ranksim {
namespace {

fuzz::Publish keep_in(Outcome& kept) {
  return [&kept](Outcome outcome) {
    kept = std::move(outcome);
    return 0;
  };
}

}  // namespace

Outcome check(const Scenario& scenario, const CheckOptions& options) {
  Outcome outcome;
  fuzz::Campaign campaign(scenario, options, false);
  fuzz::run_campaign(campaign, keep_in(outcome));
  return outcome;
}

Outcome replay(const Scenario& scenario, const std::string& case_file) {
  Outcome outcome;
  const scenario::CaseFile saved = scenario::read_case_file(case_file);
  fuzz::replay_case({scenario, {saved.rules, saved.strict}, false}, saved, keep_in(outcome));
  return outcome;
}

}  // namespace ranksim
