#pragma once

#include <chrono>
#include <vector>

#include "ranksim/rng.hpp"
#include "sim/process/server.hpp"

namespace ranksim::process {

inline constexpr const char* kOutsideNotice =
    "a rank waited outside the simulator, so the order of the ranks' steps may vary between runs";

// Decides which of a run's threads goes next, and keeps the ranks' clock.
//
// One thread runs at a time, unless it waits for something outside the simulator or computes for
// long; then the next starts too. The clock jumps only when no thread can move or is outside.
class Turns {
 public:
  Turns(Server& server, std::uint64_t seed, double timeout_s)
      : server_(server), rng_(seed), timeout_s_(timeout_s) {}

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
  [[nodiscard]] bool went_outside() const { return went_outside_; }

 private:
  using Clock = std::chrono::steady_clock;

  void make_ready(Actor& actor, Answer answer);
  void send(Actor& actor, Answer answer);
  void watch_running();
  void retry_paused();
  Standing pass_time();
  void wake_due();

  Server& server_;
  Rng rng_;
  double timeout_s_;
  std::vector<Actor*> actors_;
  std::vector<Actor*> ready_;
  Actor* running_ = nullptr;
  bool went_outside_ = false;

  Clock::time_point turn_began_;
  Clock::time_point looked_;  // at the running thread, or at the clock while none runs
  int seen_asleep_ = 0;
  int answers_in_turn_ = 0;

  double now_s_ = 0;
  std::uint64_t progress_ = 0;
  Clock::time_point progressed_ = Clock::now();
  double progressed_s_ = 0;
  std::uint64_t idle_rounds_ = 0;
};

}  // namespace ranksim::process
