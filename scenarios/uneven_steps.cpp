// A reduction in every step needs every rank to take the same number of steps.

#include <numeric>
#include <ranksim/ranksim.hpp>

namespace uneven_steps {

using namespace ranksim;

double sum_of(const Batch& batch) {
  const std::vector<double> losses = batch.column<double>("loss");
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

double faulty(Comm& comm, const Shard& shard) {
  double total = 0;
  for (const Batch& batch : shard) {
    double step_loss = sum_of(batch);
    comm.all_reduce(step_loss);
    total += step_loss;
  }
  return total;
}

// A rank that has run out of batches keeps in step with zeros.
double fixed(Comm& comm, const Shard& shard) {
  auto steps = static_cast<std::int64_t>(shard.size());
  comm.all_reduce(steps, Op::max);
  double total = 0;
  for (std::size_t step = 0; step < static_cast<std::size_t>(steps); ++step) {
    double step_loss = step < shard.size() ? sum_of(shard[step]) : 0;
    comm.all_reduce(step_loss);
    total += step_loss;
  }
  return total;
}

RANKSIM_REGISTER(Scenario("uneven_steps", faulty)
                     .fixed_by(fixed)
                     .summary("One reduction per batch, with unequal batch counts")
                     .column("loss", floats(0, 10))
                     .example("2+2+1,2+2,2+2", {{"loss", {0.5, 1.5, 4.0, 2.0, 3.0}}}));

}  // namespace uneven_steps
