// A histogram with too few bins, which only a sanitizer faults; and one with a misspelt column.

#include "ranksim/ranksim.hpp"

namespace overrun {

int count_labels(ranksim::Comm& comm, const ranksim::Shard& shard) {
  std::vector<unsigned char> bins(200);
  for (const ranksim::Batch& batch : shard) {
    for (const int label : batch.column<int>("label")) ++*(bins.begin() + label);
  }
  comm.all_reduce(bins);
  return bins[0];
}

RANKSIM_REGISTER(
    ranksim::Scenario("overrun", count_labels).column("label", ranksim::integers(0, 203)));
RANKSIM_REGISTER(ranksim::Scenario("misspelt", [](ranksim::Comm&, const ranksim::Shard& shard) {
                   return shard[0].column<int>("label").size();
                 }).column("labels", ranksim::bools()));

}  // namespace overrun
