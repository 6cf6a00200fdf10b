#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <vector>

#include "sim/hosts/server/server.hpp"
#include "sim/hosts/server/spin_watch.hpp"

namespace ranksim::server {

// Decides which of a run's threads goes next, and keeps the ranks' clock.
//
// One thread runs at a time, however long it computes. Only if it may be waiting for something
// outside the simulator does the next start too. The clock jumps when no thread can move or is
// outside.
class Turns {
 public:
  Turns(Server& server, model::Chooser& chooser, double timeout_s, SpinWatch::Kernel kernel)
      : server_(server), chooser_(chooser), timeout_s_(timeout_s), spins_(kernel) {}
  Turns(const Turns&) = delete;
  Turns& operator=(const Turns&) = delete;

  // The threads outlast the run, and what they waited for does not.
  ~Turns() {
    for (ClientThread* client : clients_) client->pause = {};
  }

  void enter(ClientThread& client, Answer first);
  void respond(ClientThread& client, Response response);
  void leave(ClientThread& client, ClientThread::State state);
  void let_go(ClientThread& client);  // it has ended, and may go on to another run

  enum class Standing : std::uint8_t {
    moving,
    at_rest,  // every thread has ended, or waits for the simulator
    stalled,  // nothing has got anywhere for the timeout
  };

  // Hands out a turn if one is due. Call it between events.
  Standing advance(std::uint64_t progress);

  // Called when no thread is ready, with whether one may yet wake by itself. Returns whether it has
  // changed something that they wait for.
  std::function<bool(bool)> at_rest;

  // How long to wait for the next event.
  static constexpr std::chrono::milliseconds kLookEvery{2};

  [[nodiscard]] const std::vector<ClientThread*>& clients() const { return clients_; }
  [[nodiscard]] double now_s() const { return now_s_; }
  [[nodiscard]] bool has_stalled() const;

  // Words that follow "rank 3", for one that has.
  [[nodiscard]] std::string describe_stall() const;

  // Says so if the outside world may have had a hand in the order.
  void add_notice(Outcome& outcome) const;

 private:
  using Clock = std::chrono::steady_clock;

  void make_ready(ClientThread& client, Answer answer);
  void send(ClientThread& client, Answer answer);
  void end_turn();
  void watch_running();
  void retry_paused();
  Standing pass_time();
  void skip_towards(std::optional<double> next_s, bool polling);
  void wake_due();

  Server& server_;
  model::Chooser& chooser_;
  double timeout_s_;
  SpinWatch spins_;
  std::vector<ClientThread*> clients_;
  std::vector<ClientThread*> ready_;
  ClientThread* running_ = nullptr;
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
  std::map<const ClientThread*, Clock::duration> busy_;  // since then
  Clock::duration busiest_{};
  double progressed_s_ = 0;
  std::uint64_t idle_rounds_ = 0;
  std::uint64_t last_looks_ = 0;  // since the run was found to have stalled
};

}  // namespace ranksim::server
