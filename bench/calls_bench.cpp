// The cost of a call and of a run, with every check on.

#include <benchmark/benchmark.h>

#include <array>

#include "ranksim/ranksim.hpp"

namespace {

using namespace ranksim;

// The workload of all_reduce_loop and of smpi/allreduce_loop.c. As there, rank 0 times the loop,
// which takes in all the ranks' work and leaves out their start and end.
void all_reduce_of_two_doubles(benchmark::State& state) {
  const auto ranks = static_cast<int>(state.range(0));
  const Outcome outcome = run(ranks, [&](Comm& comm) {
    const double size = comm.size();
    const std::array<double, 2> mine{1, static_cast<double>(comm.rank())};
    const std::array<double, 2> expected{size, size * (size - 1) / 2};
    const auto step = [&] {
      std::array<double, 2> sums{};
      comm.all_reduce(mine, sums);
      if (sums != expected) throw Error("all_reduce gave the wrong sums");
    };
    step();
    if (comm.rank() == 0) {
      while (state.KeepRunning()) step();
    } else {
      for (auto left = state.max_iterations; left > 0; --left) step();
    }
    comm.barrier();
  });
  if (outcome.verdict != Verdict::clean) state.SkipWithError(to_text(outcome).c_str());
  state.SetItemsProcessed(state.iterations() * ranks);
}
BENCHMARK(all_reduce_of_two_doubles)->Arg(8)->Arg(64)->Arg(1024)->Arg(16384);

void whole_run_of_three_calls(benchmark::State& state) {
  while (state.KeepRunning()) {
    const Outcome outcome = run(4, [](Comm& comm) {
      double value = 1;
      for (int call = 0; call < 3; ++call) comm.all_reduce(value);
    });
    benchmark::DoNotOptimize(outcome.trace_hash);
  }
}
BENCHMARK(whole_run_of_three_calls);

}  // namespace
