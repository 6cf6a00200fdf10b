// Each step's squared gradient norm is summed over the ranks in float16, to save bandwidth. Every
// rank's value fits, and their sum does not.

#include <ranksim/ranksim.hpp>

namespace fp16_overflow {

using namespace ranksim;

template <class Wire>
double total_norm(Comm& comm, const Shard& shard) {
  std::vector<Wire> by_step;
  for (const Batch& batch : shard) {
    for (const Wire norm : batch.column<Wire>("squared_norm")) by_step.push_back(norm);
  }
  auto steps = static_cast<std::int64_t>(by_step.size());
  comm.all_reduce(steps, Op::max);
  by_step.resize(static_cast<std::size_t>(steps));
  comm.all_reduce(by_step);

  double total = 0;
  for (const Wire norm : by_step) total += norm;
  return total;
}

RANKSIM_REGISTER(Scenario("fp16_overflow", total_norm<Float16>)
                     .fixed_by(total_norm<double>)
                     .summary("Finite inputs, infinite sum")
                     .column("squared_norm", floats(0, 40000))
                     .example("1,1", {{"squared_norm", {36864.0, 32768.0}}}));

}  // namespace fp16_overflow
