#pragma once

#include <chrono>
#include <map>
#include <vector>

#include "ranksim/rng.hpp"
#include "sim/process/server.hpp"
#include "sim/process/spin_watch.hpp"

namespace ranksim::process {

inline constexpr const char* kOutsideNotice =
    "a rank may have waited outside the simulator, so others went on, and the order of their steps "
    "may vary between runs";

// Decides which of a run's threads goes next, and keeps the ranks' clock.
//
// One thread runs at a time, however long it computes. Only if it may be waiting for something
// outside the simulator does the next start too. The clock jumps when no thread can move or is
// outside.
class Turns {
 public:
  Turns(Server& server, std::uint64_t seed, double timeout_s, SpinWatch::Kernel kernel)
      : server_(server), rng_(seed), timeout_s_(timeout_s), spins_(kernel) {}

  void enter(Actor& actor, Answer first);
  void respond(Actor& actor, Response response);
  void leave(Actor& actor, Actor::State state);

  enum class Standing : std::uint8_t {
    moving,
    at_rest,  // every thread has ended, or waits for the simulator
    stalled,  // nothing has got anywhere for the timeout
  };

  // Hands out a turn if one is due. Call it between events.
  Standing advance(std::uint64_t progress);

  // How long to wait for the next event.
  static constexpr std::chrono::milliseconds kLookEvery{2};

  [[nodiscard]] const std::vector<Actor*>& actors() const { return actors_; }
  [[nodiscard]] bool has_stalled() const;
  [[nodiscard]] bool went_outside() const { return went_outside_; }

 private:
  using Clock = std::chrono::steady_clock;

  void make_ready(Actor& actor, Answer answer);
  void send(Actor& actor, Answer answer);
  void end_turn();
  void watch_running();
  void retry_paused();
  Standing pass_time();
  void skip_towards(std::optional<double> next_s, bool polling);
  void wake_due();

  Server& server_;
  Rng rng_;
  double timeout_s_;
  SpinWatch spins_;
  std::vector<Actor*> actors_;
  std::vector<Actor*> ready_;
  Actor* running_ = nullptr;
  bool went_outside_ = false;

  Clock::time_point turn_began_;
  Clock::time_point answered_;
  Clock::time_point looked_;  // at the running thread, or at the clock while none runs
  int seen_asleep_ = 0;
  int answers_in_turn_ = 0;

  double now_s_ = 0;
  Clock::time_point passed_ = Clock::now();
  std::uint64_t progress_ = 0;
  Clock::time_point progressed_ = Clock::now();
  std::map<const Actor*, Clock::duration> busy_;  // since then
  Clock::duration busiest_{};
  double progressed_s_ = 0;
  std::uint64_t idle_rounds_ = 0;
};

}  // namespace ranksim::process
