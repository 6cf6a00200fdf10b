#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "ranksim/finding.hpp"
#include "sim/model/state.hpp"

namespace ranksim::model {

// One warning for each kind and source line: the first among the lowest ranks. So their number is
// bounded, and the schedule does not decide which are kept.
class Warnings {
 public:
  using Ranks = std::tuple<Rank, Rank, int>;  // two ranks, and a tag to settle a tie

  // `make` is called only if the warning is kept.
  template <class Make>
  void add(FindingKind kind, const Site& site, Ranks ranks, Make make) {
    const Key key{kind, site.file, site.line};
    const auto known = kept_.find(key);
    if (known != kept_.end() && known->second.first <= ranks) return;
    Finding finding = make();
    finding.severity = Severity::warning;
    kept_[key] = {ranks, std::move(finding)};
  }

  template <class Make>
  void add(FindingKind kind, const Site& site, const Group& group, Make make) {
    add(kind, site, {group.ranks.front(), group.ranks.back(), 0}, make);
  }

  [[nodiscard]] std::vector<Finding> findings() const {
    std::vector<Finding> all;
    for (const auto& [key, entry] : kept_) all.push_back(entry.second);
    return all;
  }

 private:
  using Key = std::tuple<FindingKind, std::string_view, int>;

  std::map<Key, std::pair<Ranks, Finding>> kept_;
};

}  // namespace ranksim::model
