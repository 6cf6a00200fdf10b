#pragma once

#include <atomic>
#include <csignal>
#include <cstddef>
#include <memory>
#include <vector>

#include "sim/hosts/fiber/crash.hpp"
#include "sim/hosts/fiber/pool.hpp"
#include "sim/model/world.hpp"

namespace ranksim::fiber {

// Names the rank that crashes, overflows its stack, stalls or exits on this thread. None of these
// can be survived in the process, which then ends as it would have without the CrashWatch.
class CrashWatch {
 public:
  explicit CrashWatch(const Pool& pool);
  CrashWatch(const CrashWatch&) = delete;
  CrashWatch& operator=(const CrashWatch&) = delete;
  ~CrashWatch();

  // From now on this thread's crashes are written to `shared` for a supervisor, and not printed.
  // For a process that was just forked.
  static void report_to(Whereabouts& shared);

  Whereabouts& begin(const model::World& world, int ranks, double timeout_s);

  // Records or prints that the running rank has met this end.
  void announce(Crash::Cause cause, int signal = 0);

  [[nodiscard]] bool rank_is_running() const { return whereabouts_.load()->rank >= 0; }

 private:
  class Watchdog;

  static void on_signal(int signal, siginfo_t* info, void* context);
  static void before_fork();
  void forget_lost_watchdog();

  const Pool& pool_;
  Whereabouts own_whereabouts_;
  std::atomic<Whereabouts*> whereabouts_{&own_whereabouts_};
  std::atomic<const model::World*> world_{nullptr};
  std::atomic<double> timeout_s_{0};
  std::vector<std::byte> signal_stack_;
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace ranksim::fiber
