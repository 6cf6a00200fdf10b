#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "sim/model/state.hpp"
#include "sim/watch/observations.hpp"

namespace ranksim::watch {

// How far a rank has come, as the calls alone decide it, whatever the schedule.
struct Moment {
  std::vector<std::uint64_t> known{};  // by rank: how many of its deeds are sure to be done
  double slept_s = 0;                  // by the rank, and by those that it has waited for

  void join(const Moment& other);
  [[nodiscard]] bool knows(Rank rank, std::uint64_t deed) const;
};

// Carries each rank's Moment along its calls, and sees who waits past a timeout.
class RankClocks {
 public:
  explicit RankClocks(const model::State& state) : state_(state), ranks_(state.ranks.size()) {}

  [[nodiscard]] Moment& of(Rank rank) { return state_of(rank).moment; }

  // Numbers something that the rank does now.
  std::uint64_t count_deed(Rank rank);

  void sleep(Rank rank, Slept slept);

  // `timeout_s` is 0 for none, and `now_s` is on the run's clock.
  void post(Rank rank, const model::Call& call, model::Ticket ticket, double timeout_s,
            double now_s);

  // The rank has waited for the calls of the ticket. `sender` is the member that a recv heard from.
  void settle(Rank rank, model::Ticket ticket, int sender);

  void use_store(Rank rank);

  [[nodiscard]] const std::optional<Finding>& timed_out() const { return timed_out_; }

 private:
  using Channel = std::tuple<model::GroupId, int, int, int>;  // with the sender, receiver and tag
  using MeetingId = std::pair<Channel, std::uint64_t>;

  struct Arrival {
    Rank rank;
    model::Call call;
    double timeout_s;
    double slept_s;
    double now_s;
  };

  struct Meeting {
    std::vector<Arrival> arrivals;
    Moment moment;
    std::size_t unsettled = 0;
  };

  struct Seat {
    std::optional<MeetingId> meeting;  // none yet for a recv from any member
    model::Call call;
  };

  struct RankState {
    Moment moment;
    Stack slept_at;
    std::map<std::pair<Channel, bool>, std::uint64_t> calls;  // by channel, and whether it sends
    std::multimap<model::Ticket, Seat> seats;
  };

  RankState& state_of(Rank rank) { return ranks_[static_cast<std::size_t>(rank)]; }
  MeetingId arrive(const Arrival& arrival);
  void check_waits(const Meeting& meeting);

  const model::State& state_;
  std::vector<RankState> ranks_;
  std::map<MeetingId, Meeting> meetings_;
  Moment store_;
  std::optional<Finding> timed_out_;
};

}  // namespace ranksim::watch
