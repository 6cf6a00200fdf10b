// As PyTorch's DistributedSampler does, the dataset is padded with its first rows until the ranks
// have equal shares. Those rows are then scored twice.

#include <array>
#include <ranksim/ranksim.hpp>

namespace sampler_padding {

using namespace ranksim;

double mean_score(Comm& comm, const Batch& dataset, std::size_t rows_to_score) {
  const std::span<const Scalar> scores = dataset.scalars("score");
  std::array<double, 2> totals{};
  for (auto index = static_cast<std::size_t>(comm.rank()); index < rows_to_score;
       index += static_cast<std::size_t>(comm.size())) {
    totals[0] += scores[index % scores.size()].as<double>();
    totals[1] += 1;
  }
  comm.all_reduce(totals);
  return totals[0] / totals[1];
}

double faulty(Comm& comm, const Shard& dataset) {
  const auto ranks = static_cast<std::size_t>(comm.size());
  const std::size_t padded = (dataset.rows() + ranks - 1) / ranks * ranks;
  return mean_score(comm, dataset[0], padded);
}

double fixed(Comm& comm, const Shard& dataset) {
  return mean_score(comm, dataset[0], dataset.rows());
}

RANKSIM_REGISTER(Scenario("sampler_padding", faulty)
                     .fixed_by(fixed)
                     .summary("Rows that were repeated as padding are scored")
                     .shards_itself()
                     .column("score", floats(0, 1))
                     .example("2,1,1", {{"score", {1.0, 0.75, 0.25, 0.0}}}));

}  // namespace sampler_padding
