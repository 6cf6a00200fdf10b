#include "recall.hpp"

#include <array>

namespace {

using Tally = std::array<std::int64_t, 2>;  // positives found, and all positives

Tally count_positives(const ranksim::Shard& shard) {
  Tally tally{};
  for (const ranksim::Batch& batch : shard) {
    const std::vector<bool> predicted = batch.column<bool>("predicted");
    const std::vector<bool> actual = batch.column<bool>("actual");
    for (std::size_t row = 0; row < batch.size(); ++row) {
      if (actual[row] && predicted[row]) ++tally[0];
      if (actual[row]) ++tally[1];
    }
  }
  return tally;
}

double recall(ranksim::Comm& comm, const ranksim::Shard& shard) {
  Tally tally = count_positives(shard);
  if (tally[1] == 0) return 0;  // the fault: this rank leaves, and the others wait for it
  comm.all_reduce(tally);
  return static_cast<double>(tally[0]) / static_cast<double>(tally[1]);
}

double fixed_recall(ranksim::Comm& comm, const ranksim::Shard& shard) {
  Tally tally = count_positives(shard);
  comm.all_reduce(tally);
  if (tally[1] == 0) return 0;
  return static_cast<double>(tally[0]) / static_cast<double>(tally[1]);
}

}  // namespace

ranksim::Scenario recall_scenario() {
  return ranksim::Scenario("recall", recall)
      .fixed_by(fixed_recall)
      .column("predicted", ranksim::bools())
      .column("actual", ranksim::bools());
}

RANKSIM_REGISTER(recall_scenario());
