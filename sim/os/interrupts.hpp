#pragma once

#include <array>
#include <csignal>

namespace ranksim::os {

inline constexpr std::array kCancellingSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};

// Holds those signals back while there is something to clean up. When the
// outermost guard ends, a signal that came takes its usual course.
class InterruptGuard {
 public:
  // Thrown by `check`, to unwind to the guard.
  struct Interrupted {};

  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

  static void check();

  // For a forked rank: Ctrl-C is its parent's to act on, and the other signals end it.
  static void leave_to_parent();

 private:
  std::array<struct sigaction, kCancellingSignals.size()> previous_{};
};

}  // namespace ranksim::os
