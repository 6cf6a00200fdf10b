// Correct code, for benchmarks: all-reduces of two doubles, each result checked.

#include <array>
#include <ranksim/ranksim.hpp>

namespace all_reduce_loop {

using namespace ranksim;

void loop(Comm& comm, const Shard& shard) {
  const double ranks = comm.size();
  const std::array<double, 2> mine{1, static_cast<double>(comm.rank())};
  const std::array<double, 2> expected{ranks, ranks * (ranks - 1) / 2};
  for (auto steps = shard.parameter<std::int64_t>("steps"); steps > 0; --steps) {
    std::array<double, 2> sums{};
    comm.all_reduce(mine, sums);
    if (sums != expected) throw Error("all_reduce gave the wrong sums");
  }
}

RANKSIM_REGISTER(Scenario("all_reduce_loop", loop)
                     .fixed_by(loop)
                     .summary("Correct: checked all-reduces of two doubles, for benchmarks")
                     .result_on(ResultOn::none)
                     .parameter("steps", 10));

}  // namespace all_reduce_loop
