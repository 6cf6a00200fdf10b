// Only rank 0 gets the metric. The others take 0, see no new best, and skip the barrier that
// follows saving the best checkpoint.

#include <array>
#include <ranksim/ranksim.hpp>

namespace root_only_result {

using namespace ranksim;

constexpr double kBestSoFar = 0.25;

std::array<double, 2> sum_and_count(const Shard& shard) {
  std::array<double, 2> totals{};
  for (const Batch& batch : shard) {
    for (const double score : batch.column<double>("score")) {
      totals[0] += score;
      totals[1] += 1;
    }
  }
  return totals;
}

double checkpoint_if_best(Comm& comm, double score) {
  if (score > kBestSoFar) comm.barrier("checkpoint saved");
  return score;
}

double faulty(Comm& comm, const Shard& shard) {
  auto totals = sum_and_count(shard);
  comm.reduce(totals, 0);
  return checkpoint_if_best(comm, comm.rank() == 0 ? totals[0] / totals[1] : 0);
}

double fixed(Comm& comm, const Shard& shard) {
  auto totals = sum_and_count(shard);
  comm.all_reduce(totals);
  return checkpoint_if_best(comm, totals[0] / totals[1]);
}

RANKSIM_REGISTER(Scenario("root_only_result", faulty)
                     .fixed_by(fixed)
                     .summary("Only rank 0 gets the metric; the others skip the checkpoint barrier")
                     .result_on(ResultOn::root)
                     .column("score", floats(0, 1))
                     .example("2,1,2", {{"score", {0.5, 0.75, 1.0, 0.5, 0.75}}}));

}  // namespace root_only_result
