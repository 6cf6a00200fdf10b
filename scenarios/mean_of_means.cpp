// Averaging the ranks' means weights every rank equally, however many rows it had.

#include <array>
#include <ranksim/ranksim.hpp>

namespace mean_of_means {

using namespace ranksim;

std::array<double, 2> sum_and_count(const Shard& shard) {
  std::array<double, 2> totals{};
  for (const Batch& batch : shard) {
    for (const double loss : batch.column<double>("loss")) {
      totals[0] += loss;
      totals[1] += 1;
    }
  }
  return totals;
}

double mean_of(const std::array<double, 2>& totals) {
  return totals[1] == 0 ? 0 : totals[0] / totals[1];
}

double faulty(Comm& comm, const Shard& shard) {
  double mean = mean_of(sum_and_count(shard));
  comm.all_reduce(mean, Op::avg);
  return mean;
}

double fixed(Comm& comm, const Shard& shard) {
  auto totals = sum_and_count(shard);
  comm.all_reduce(totals);
  return mean_of(totals);
}

RANKSIM_REGISTER(Scenario("mean_of_means", faulty)
                     .fixed_by(fixed)
                     .summary("Ranks are weighted equally, whatever their number of rows")
                     .column("loss", floats(0, 10))
                     .example("2+1,1", {{"loss", {1.0, 2.0, 3.0, 10.0}}}));

}  // namespace mean_of_means
