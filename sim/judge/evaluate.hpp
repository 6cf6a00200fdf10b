#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/judge/trials.hpp"

namespace ranksim::judge {

// Runs a case of a scenario, and judges it as judgement.hpp describes.
[[nodiscard]] Outcome evaluate(const detail::ScenarioSpec& spec, const cases::Case& input,
                               const options::Settings& settings, Host host,
                               Standard::Effort effort = Standard::Effort::explained);

// The same judgement of results that came from a real library. What is wrong, if anything.
[[nodiscard]] std::optional<std::string> judge_results(const detail::ScenarioSpec& spec,
                                                       const cases::Case& input,
                                                       const options::Settings& settings, Host host,
                                                       std::vector<Result> results);

// For a case that has rows and empty batches: whether one rank does worse with the empty ones.
[[nodiscard]] bool refuses_empty_batches(const detail::ScenarioSpec& spec, const cases::Case& input,
                                         const options::Settings& settings, Host host);

// What each rank of a case runs. The scenario and the case must outlive it.
[[nodiscard]] detail::RankBody body_for(const detail::ScenarioSpec& spec, const cases::Case& input);

}  // namespace ranksim::judge
