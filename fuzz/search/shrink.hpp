#pragma once

#include <chrono>
#include <functional>

#include "sim/api/tape.hpp"

namespace ranksim::fuzz {

using api::Recording;
using api::Tape;

struct ShrinkTarget {
  std::function<void(Tape&)> draw;    // makes a case from the tape
  std::function<bool()> still_fails;  // runs the case that was drawn last

  // Where no edit helps, simpler cases are drawn afresh. This many of them are run at most.
  std::uint64_t most_fresh_runs = UINT64_MAX;
};

// Edits the choices, never the values, toward the fewest ranks, then batches, then rows, then data
// on the lowest ranks, then the plainest values. It stops when no edit helps, or at the deadline.
[[nodiscard]] Recording shrink(Recording failing, const ShrinkTarget& target,
                               std::chrono::steady_clock::time_point deadline);

[[nodiscard]] std::vector<std::uint64_t> values_of(const Recording& recording);

}  // namespace ranksim::fuzz
