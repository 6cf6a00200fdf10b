// "Needs at least one example" is true of the dataset, and need not be true of every rank.

#include <array>
#include <ranksim/ranksim.hpp>

namespace empty_rank_raises {

using namespace ranksim;

using Tally = std::array<std::int64_t, 2>;  // correct, and seen

Tally count_correct(const Shard& shard) {
  Tally tally{};
  for (const Batch& batch : shard) {
    for (const bool correct : batch.column<bool>("correct")) {
      tally[0] += correct ? 1 : 0;
      tally[1] += 1;
    }
  }
  return tally;
}

double faulty(Comm& comm, const Shard& shard) {
  Tally tally = count_correct(shard);
  if (tally[1] == 0) throw Error("accuracy needs at least one example");
  comm.all_reduce(tally);
  return static_cast<double>(tally[0]) / static_cast<double>(tally[1]);
}

double fixed(Comm& comm, const Shard& shard) {
  Tally tally = count_correct(shard);
  comm.all_reduce(tally);
  if (tally[1] == 0) throw Error("accuracy needs at least one example");
  return static_cast<double>(tally[0]) / static_cast<double>(tally[1]);
}

RANKSIM_REGISTER(Scenario("empty_rank_raises", faulty)
                     .fixed_by(fixed)
                     .summary("\"Needs at least one example\" is checked before the reduction")
                     .column("correct", bools())
                     .example("2+1,,1", {{"correct", {true, false, true, true}}}));

}  // namespace empty_rank_raises
