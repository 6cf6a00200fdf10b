#pragma once

#include "sim/scenario/case.hpp"
#include "sim/scenario/host.hpp"

namespace ranksim::scenario {

// Runs a case of a scenario, and judges it as judgement.hpp describes.
[[nodiscard]] Outcome evaluate(const detail::ScenarioSpec& spec, const Case& input,
                               const Settings& settings, Host host);

// The same judgement of results that came from elsewhere. Nothing if they are right, or if the
// reference fails.
[[nodiscard]] std::optional<Finding> judge_results(const detail::ScenarioSpec& spec,
                                                   const Case& input, const Settings& settings,
                                                   Host host, std::vector<Result> results);

// What each rank of a case runs. The scenario and the case must outlive it.
[[nodiscard]] detail::RankBody body_for(const detail::ScenarioSpec& spec, const Case& input);

// Fills in what a report says about the run itself: its scenario, rules, seed and shards.
void describe_run(Outcome& outcome, const detail::ScenarioSpec& spec, const Case& input,
                  const Settings& settings);

}  // namespace ranksim::scenario
