// Metrics are kept in the order in which a rank first saw them, as in a Python dict, and are
// reduced in that order. Only the labels can tell the two calls apart.

#include <algorithm>
#include <map>
#include <ranksim/ranksim.hpp>

namespace swapped_metrics {

using namespace ranksim;

using Totals = std::vector<std::pair<std::string, double>>;

Totals totals_as_first_seen(const Shard& shard) {
  Totals totals;
  const auto total_of = [&](const std::string& name) -> double& {
    const auto known = std::find_if(totals.begin(), totals.end(),
                                    [&](const auto& entry) { return entry.first == name; });
    return known != totals.end() ? known->second : totals.emplace_back(name, 0).second;
  };
  for (const Batch& batch : shard) {
    const std::vector<double> values = batch.column<double>("value");
    for (std::size_t row = 0; row < batch.size(); ++row)
      total_of(batch.keys("metric")[row]) += values[row];
  }
  for (const char* name : {"loss", "reward"}) total_of(name);  // those that it never saw
  return totals;
}

std::map<std::string, double> reduce_each(Comm& comm, Totals totals) {
  for (auto& [name, total] : totals) comm.all_reduce(total, Op::sum, name);
  return {totals.begin(), totals.end()};
}

auto faulty(Comm& comm, const Shard& shard) {
  return reduce_each(comm, totals_as_first_seen(shard));
}

auto fixed(Comm& comm, const Shard& shard) {
  Totals totals = totals_as_first_seen(shard);
  std::sort(totals.begin(), totals.end());
  return reduce_each(comm, totals);
}

RANKSIM_REGISTER(Scenario("swapped_metrics", faulty)
                     .fixed_by(fixed)
                     .summary("Two metrics of one dtype and shape are reduced in first-seen order")
                     .column("metric", keys({"loss", "reward"}))
                     .column("value", floats(0, 10))
                     .example("2,2", {{"metric", {"loss", "reward", "reward", "loss"}},
                                      {"value", {0.5, 8.0, 6.0, 1.5}}}));

}  // namespace swapped_metrics
