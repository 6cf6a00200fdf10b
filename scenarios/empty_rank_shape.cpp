// A per-label count takes its shape from the first batch, so on a rank with no batch it is still
// the scalar that it started as.

#include <ranksim/ranksim.hpp>

namespace empty_rank_shape {

using namespace ranksim;

constexpr std::size_t kLabels = 3;

Tensor count_labels(Comm& comm, const Shard& shard, Tensor counts) {
  for (const Batch& batch : shard) {
    Tensor in_batch = Tensor::zeros({kLabels}, DType::int64);
    for (const std::size_t label : batch.column<std::size_t>("label")) {
      in_batch.set(label, in_batch.at(label) + 1);
    }
    counts = counts.plus(in_batch);
  }
  comm.all_reduce(counts);
  return counts;
}

Tensor faulty(Comm& comm, const Shard& shard) {
  return count_labels(comm, shard, Tensor::scalar(0));
}

Tensor fixed(Comm& comm, const Shard& shard) {
  return count_labels(comm, shard, Tensor::zeros({kLabels}, DType::int64));
}

RANKSIM_REGISTER(Scenario("empty_rank_shape", faulty)
                     .fixed_by(fixed)
                     .summary("A per-label state is still a scalar on a rank with no batch")
                     .column("label", integers(0, kLabels - 1))
                     .example("2+1,,1", {{"label", {0, 2, 2, 1}}}));

}  // namespace empty_rank_shape
