#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "ranksim/outcome.hpp"

namespace ranksim::fiber {

// How a rank took the whole process down. Plain data, so that a signal handler can fill it in and
// a supervising process can read it from shared memory.
struct Crash {
  enum class Cause : std::uint8_t { none, signal, stack_overflow, stalled, exit };

  Cause cause = Cause::none;
  int rank = -1;
  int ranks = 0;
  int signal = 0;
  int unwinding_after = -1;  // this and the next as in Whereabouts
  bool rounds_directed = false;
  std::size_t stack_bytes = 0;
  double timeout_s = 0;

  // The rank's last call. If `call` is empty, line 0 says that it made none and -1 that nobody
  // knows.
  std::array<char, 32> call{};
  std::array<char, 512> file{};
  std::array<char, 128> function{};
  int line = -1;
};

// What a thread's host shows to those who watch it.
struct Whereabouts {
  std::atomic<int> rank{-1};  // that is running
  std::atomic<int> ranks{0};
  std::atomic<std::uint64_t> steps{0};
  std::atomic<bool> in_simulator{false};     // the time is not the rank's own
  std::atomic<int> unwinding_after{-1};      // the kind of a finding, while stuck ranks are unwound
  std::atomic<bool> rounds_directed{false};  // the run only measures rounding
  Crash crash;

  [[nodiscard]] Crash crash_by(Crash::Cause cause, int signal) const {
    return {cause, rank, ranks, signal, unwinding_after, rounds_directed};
  }
};

// Writes one line to standard error. Safe in a signal handler.
void print_crash(const Crash& crash);

// Undecided if the run only measured rounding.
[[nodiscard]] Outcome outcome_of(const Crash& crash);

}  // namespace ranksim::fiber
