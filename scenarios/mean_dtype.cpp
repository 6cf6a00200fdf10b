// Comparing NumPy arrays gives NumPy bools, and adding one to a Python float gives np.float64.
// torch.tensor keeps that as float64, but makes float32 of a plain Python float.

#include <ranksim/ranksim.hpp>

namespace mean_dtype {

using namespace ranksim;

struct Tally {
  Scalar hits = 0.0;
  Scalar seen = 0;
};

Tally count_hits(const Shard& shard) {
  Tally tally;
  for (const Batch& batch : shard) {
    for (const Scalar hit : batch.scalars("hit")) {
      tally.hits += hit;
      tally.seen += 1;
    }
  }
  return tally;
}

Scalar faulty(Comm& comm, const Shard& shard) {
  const Tally tally = count_hits(shard);
  Tensor packed = Tensor::of({tally.hits, tally.seen});
  comm.all_reduce(packed);
  return packed.at(0) / packed.at(1);
}

Scalar fixed(Comm& comm, const Shard& shard) {
  const Tally tally = count_hits(shard);
  Tensor packed = Tensor::of({tally.hits, tally.seen}, DType::float64);
  comm.all_reduce(packed);
  return packed.at(0) / packed.at(1);
}

RANKSIM_REGISTER(Scenario("mean_dtype", faulty)
                     .fixed_by(fixed)
                     .summary("NumPy bools make a running total float64 on some ranks only")
                     .column("hit", bools().as({kPyBool, numpy_type(DType::boolean)}))
                     .example("2+1,,1",
                              {Column("hit", {1, 1, 0, 1}).as(numpy_type(DType::boolean))}));

}  // namespace mean_dtype
