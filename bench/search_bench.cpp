// Whole cases in one process: generate, run on up to 4 ranks, and compare with one rank.

#include <benchmark/benchmark.h>

#include "ranksim/ranksim.hpp"
#include "sim/api/registry.hpp"

namespace {

void search_of_mean_of_means(benchmark::State& state) {
  constexpr std::int64_t kCases = 10000;
  const ranksim::Scenario fixed = ranksim::api::find_scenario("mean_of_means").fixed_twin();
  while (state.KeepRunningBatch(kCases)) {
    const ranksim::Outcome outcome = check(fixed, {.ranks = {1, 4}, .cases = kCases, .out = ""});
    if (outcome.verdict != ranksim::Verdict::clean) state.SkipWithError(to_text(outcome).c_str());
  }
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(search_of_mean_of_means);

}  // namespace
