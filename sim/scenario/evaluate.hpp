#pragma once

#include "sim/scenario/trials.hpp"

namespace ranksim::scenario {

// Runs a case of a scenario, and judges it as judgement.hpp describes.
[[nodiscard]] Outcome evaluate(const detail::ScenarioSpec& spec, const Case& input,
                               const Settings& settings, Host host,
                               Standard::Effort effort = Standard::Effort::explained);

// The same judgement of results that came from a real library. Nothing unless they are wrong.
[[nodiscard]] std::optional<Finding> judge_results(const detail::ScenarioSpec& spec,
                                                   const Case& input, const Settings& settings,
                                                   Host host, std::vector<Result> results);

// For a case that has rows and empty batches: whether one rank does worse with the empty ones.
[[nodiscard]] bool refuses_empty_batches(const detail::ScenarioSpec& spec, const Case& input,
                                         const Settings& settings, Host host);

// What each rank of a case runs. The scenario and the case must outlive it.
[[nodiscard]] detail::RankBody body_for(const detail::ScenarioSpec& spec, const Case& input);

// Fills in what a report says about the run itself: its scenario, rules, seed and shards.
void describe_run(Outcome& outcome, const detail::ScenarioSpec& spec, const Case& input,
                  const Settings& settings);

}  // namespace ranksim::scenario
