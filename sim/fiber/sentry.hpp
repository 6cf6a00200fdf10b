#pragma once

#include <atomic>
#include <csignal>
#include <cstddef>
#include <memory>
#include <vector>

#include "sim/fiber/crash.hpp"
#include "sim/fiber/pool.hpp"
#include "sim/model/world.hpp"

namespace ranksim::fiber {

// Names the rank that crashes, overflows its stack, stalls or exits on this thread. None of these
// can be survived in the process, which then ends as it would have without the Sentry.
class Sentry {
 public:
  explicit Sentry(const Pool& pool);
  Sentry(const Sentry&) = delete;
  Sentry& operator=(const Sentry&) = delete;
  ~Sentry();

  // From now on this thread's crashes are written to `shared` for a supervisor, and not printed.
  // For a process that was just forked.
  static void report_to(Beacon& shared);

  // Ends this thread's watchdog until its next run. A lock that the watchdog held at a fork would
  // stay locked in the child.
  static void rest();

  Beacon& begin(const model::World& world, int ranks, double timeout_s);

  // Records or prints that the running rank has met this end.
  void announce(Crash::Cause cause, int signal = 0);

  [[nodiscard]] bool rank_is_running() const { return beacon_.load()->rank >= 0; }

 private:
  class Watchdog;

  static void on_signal(int signal, siginfo_t* info, void* context);
  void forget_lost_watchdog();

  const Pool& pool_;
  Beacon own_beacon_;
  std::atomic<Beacon*> beacon_{&own_beacon_};
  std::atomic<const model::World*> world_{nullptr};
  std::atomic<double> timeout_s_{0};
  std::vector<std::byte> signal_stack_;
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace ranksim::fiber
