#include "sim/model/swap_watch.hpp"

#include <algorithm>

namespace ranksim::model {

std::optional<SwapWatch::Swap> SwapWatch::add(Meeting calls, std::span<const Port> ports,
                                              std::uint64_t round) {
  const auto labelled = [](const Call* call) { return !call->extra().label.empty(); };
  if (!moves_data(calls[0]->kind) || std::all_of(calls.begin(), calls.end(), labelled)) return {};

  Record record{calls[0]->signature(), round, some_member_may_idle(calls, ports), {}};
  record.signature.dims = kShapeless;
  for (const Call* call : calls) record.sites.push_back(call->site);
  if (records_.size() == kWindow) records_.erase(records_.begin());
  records_.push_back(std::move(record));

  const Record& latest = records_.back();
  std::vector<Site> of_first;
  std::vector<Site> of_other;
  for (std::size_t other = 1; other < calls.size(); ++other) {
    if (same_site(latest.sites[other], latest.sites[0])) continue;
    of_first.clear();
    of_other.clear();
    bool all_lopsided = true;
    for (auto earlier = records_.rbegin(); earlier != records_.rend(); ++earlier) {
      if (earlier->signature != latest.signature) continue;
      of_first.push_back(earlier->sites[0]);
      of_other.push_back(earlier->sites[other]);
      all_lopsided &= earlier->lopsided;
      if (!all_lopsided &&
          std::is_permutation(of_first.begin(), of_first.end(), of_other.begin(), same_site)) {
        Swap swap{earlier->round, std::move(earlier->sites)};
        records_.clear();
        return swap;
      }
    }
  }
  return {};
}

}  // namespace ranksim::model
