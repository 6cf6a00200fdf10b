#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ranksim/finding.hpp"
#include "sim/model/state.hpp"

namespace ranksim::model {

[[nodiscard]] Frame frame_of(const Site& site);

// "file.cpp:31"
[[nodiscard]] std::string location_of(const Site& site);

// A call as a report shows it, with no ranks filled in.
[[nodiscard]] Side side_of(const Group& group, const Call& call);
[[nodiscard]] inline Side side_of(const State& state, const Call& call) {
  return side_of(state.group_of(call), call);
}

// Its label, or else its ranks: "{0,2}".
[[nodiscard]] std::string name_group(const std::string& label, const std::vector<Rank>& ranks);

// "all_reduce (call 3 on group world)", for the collective that a group is gathering.
[[nodiscard]] std::string name_meeting(const Group& group, const Call& call);

// Folds ranks that did the same thing into sides. Sends and receives that differ only in their
// peers fold too, so that a ring of any size takes one line.
class SideTable {
 public:
  explicit SideTable(const State& state) : state_(state) {}

  // `call` may be null. `at` goes on the stack ahead of the call's own site.
  void add(Rank rank, const Call* call, const std::string& note = {},
           const std::vector<Frame>& at = {});

  // In the order of their lowest ranks.
  [[nodiscard]] std::vector<Side> take();

 private:
  struct Entry {
    Side side;
    std::optional<Call> p2p;
    std::vector<Rank> peers;
  };

  const State& state_;
  std::map<std::uint64_t, Entry> entries_;  // by a hash of what a report would show
};

// A hash of what a report shows of a call, apart from the peer of a send or receive.
[[nodiscard]] std::uint64_t appearance_of(const Call& call);

}  // namespace ranksim::model
