// The public ways to run, on the fiber host.

#include "ranksim/run.hpp"

#include "ranksim/error.hpp"
#include "sim/fiber/host.hpp"
#include "sim/scenario/backend.hpp"
#include "sim/scenario/evaluate.hpp"
#include "sim/scenario/example.hpp"

namespace ranksim {

Outcome run(const Scenario& scenario, const RunOptions& options) {
  const detail::ScenarioSpec& spec = detail::Access::spec(scenario);
  const scenario::Settings settings = scenario::settings_of(options);
  const scenario::Case input = scenario::example_case(spec, options);
  Outcome outcome = scenario::evaluate(spec, input, settings, fiber::run_on_fibers);
  scenario::describe_run(outcome, spec, input, settings);
  return outcome;
}

Outcome detail::run_body(int ranks, const RankBody& body, const RunOptions& options) {
  if (options.ranks || options.shards || !options.parameters.empty()) {
    throw InputError("the options ranks, shards and parameters are for a Scenario only");
  }
  const scenario::Plan plan{
      .ranks = ranks, .schedule_seed = options.seed, .rng_seed = options.seed};
  const scenario::Settings settings = scenario::settings_of(options);
  Outcome outcome = fiber::run_on_fibers(plan, settings, body).outcome;
  scenario::settle_verdict(outcome, settings.strict, settings.allowances);
  outcome.rules = options.rules;
  outcome.seed = options.seed;
  outcome.ranks = ranks;
  return outcome;
}

}  // namespace ranksim
