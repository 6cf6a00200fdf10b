// The sum is reduced in the background, and is divided by the row count before the wait.

#include <ranksim/ranksim.hpp>

namespace async_reuse {

using namespace ranksim;

Tensor sum_losses(const Shard& shard) {
  double sum = 0;
  for (const Batch& batch : shard) {
    for (const double loss : batch.column<double>("loss")) sum += loss;
  }
  return Tensor::scalar(sum, DType::float64);
}

double one_over_rows(Comm& comm, const Shard& shard) {
  auto rows = static_cast<double>(shard.rows());
  comm.all_reduce(rows);
  return rows == 0 ? 0 : 1 / rows;
}

// As in most training code, a lone rank skips the call, so a one-GPU test cannot see the fault.
Work start_sum(Comm& comm, Tensor& data) {
  return comm.size() == 1 ? Work() : comm.async().all_reduce(data);
}

Scalar faulty(Comm& comm, const Shard& shard) {
  const double weight = one_over_rows(comm, shard);
  Tensor loss = sum_losses(shard);
  Work reduction = start_sum(comm, loss);
  loss.scale(weight);
  reduction.wait();
  return loss.item();
}

Scalar fixed(Comm& comm, const Shard& shard) {
  const double weight = one_over_rows(comm, shard);
  Tensor loss = sum_losses(shard);
  Work reduction = start_sum(comm, loss);
  reduction.wait();
  loss.scale(weight);
  return loss.item();
}

RANKSIM_REGISTER(Scenario("async_reuse", faulty)
                     .fixed_by(fixed)
                     .summary("A buffer is rescaled before its reduction is waited on")
                     .column("loss", floats(0, 10))
                     .example("2,1,1", {{"loss", {0.5, 1.5, 4.0, 2.0}}}));

}  // namespace async_reuse
