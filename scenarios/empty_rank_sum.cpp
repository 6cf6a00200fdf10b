// A sum that starts as an integer stays one on a rank that gets no batch.

#include <ranksim/ranksim.hpp>

namespace empty_rank_sum {

using namespace ranksim;

Scalar mean_loss(Comm& comm, const Shard& shard, Scalar sum) {
  for (const Batch& batch : shard) {
    for (const Scalar loss : batch.scalars("loss")) sum += loss;
  }
  Tensor total = Tensor::scalar(sum);
  Tensor rows = Tensor::scalar(shard.rows());
  comm.all_reduce(total);
  comm.all_reduce(rows);
  return total.at(0) / rows.at(0);
}

Scalar faulty(Comm& comm, const Shard& shard) { return mean_loss(comm, shard, 0); }
Scalar fixed(Comm& comm, const Shard& shard) { return mean_loss(comm, shard, 0.0); }

RANKSIM_REGISTER(
    Scenario("empty_rank_sum", faulty)
        .fixed_by(fixed)
        .summary("A sum that starts as integer 0 stays an integer on a rank with no batch")
        .column("loss", floats(0, 10))
        .example("2+1,,1", {{"loss", {0.5, 1.5, 4.0, 2.0}}}));

}  // namespace empty_rank_sum
