// Each rank's total is compressed to float16 for the wire. Each fits; their sum does not.

#include <ranksim/ranksim.hpp>

namespace fp16_overflow {

using namespace ranksim;

double local_total(const Shard& shard) {
  double total = 0;
  for (const Batch& batch : shard) {
    for (const double norm : batch.column<double>("squared_norm")) total += norm;
  }
  return total;
}

template <class Wire>
double total_norm(Comm& comm, const Shard& shard) {
  if (comm.size() == 1) return local_total(shard);  // nothing to send
  auto total = static_cast<Wire>(local_total(shard));
  comm.all_reduce(total);
  return total;
}

RANKSIM_REGISTER(Scenario("fp16_overflow", total_norm<Float16>)
                     .fixed_by(total_norm<double>)
                     .summary("Finite inputs, infinite sum")
                     .column("squared_norm", floats(0, 40000))
                     .example("1,1", {{"squared_norm", {36864.0, 32768.0}}}));

}  // namespace fp16_overflow
