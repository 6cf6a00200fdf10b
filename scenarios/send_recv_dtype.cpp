// Each rank sends its best score in whatever dtype its model produced, and the root receives into
// a tensor of the default dtype. Nothing checks that: the bytes are simply taken as float32.

#include <algorithm>
#include <limits>
#include <ranksim/ranksim.hpp>

namespace send_recv_dtype {

using namespace ranksim;

Scalar best_of(const Shard& shard) {
  Scalar best = -std::numeric_limits<double>::infinity();
  for (const Batch& batch : shard) {
    for (const Scalar score : batch.scalars("score")) best = std::max(best, score);
  }
  return best;
}

double collect_on_root(Comm& comm, const Tensor& mine) {
  if (comm.rank() != 0) comm.send(mine, 0);
  auto best = mine.item().as<double>();
  for (int peer = 1; comm.rank() == 0 && peer < comm.size(); ++peer) {
    Tensor theirs = Tensor::zeros({1});
    comm.recv(theirs, peer);
    best = std::max(best, theirs.item().as<double>());
  }
  return best;
}

double faulty(Comm& comm, const Shard& shard) {
  return collect_on_root(comm, Tensor::of({best_of(shard)}));
}

double fixed(Comm& comm, const Shard& shard) {
  return collect_on_root(comm, Tensor::of({best_of(shard)}, DType::float32));
}

RANKSIM_REGISTER(
    Scenario("send_recv_dtype", faulty)
        .fixed_by(fixed)
        .summary("float16 or float64 is sent into a float32 buffer")
        .result_on(ResultOn::root)
        .column("score", floats(0, 1).as({tensor_type(DType::float32), tensor_type(DType::float16),
                                          tensor_type(DType::float64)}))
        .example("2,1", {Column("score", {0.25, 0.5, 0.75}).as(tensor_type(DType::float16))}));

}  // namespace send_recv_dtype
