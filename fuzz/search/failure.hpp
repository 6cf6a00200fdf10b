#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ranksim/outcome.hpp"

namespace ranksim::fuzz {

// How a case failed, as plain data that can cross to another process.
struct Failure {
  FindingKind kind = FindingKind::rank_error;
  std::uint64_t trace_hash = 0;
  bool crashed = false;
  std::uint64_t deed = 0;  // a hash of its letters, since its numbers change with the case
  std::array<std::uint64_t, 8> lines{};  // hashes; 0 for none

  friend bool operator==(const Failure&, const Failure&) = default;
};

// Nothing unless the verdict is `finding`, and the user has not allowed that.
[[nodiscard]] std::optional<Failure> failure_of(const Outcome& outcome);

// Whether a smaller case still shows the same fault, and has not slipped to another.
[[nodiscard]] bool fail_alike(const Failure& a, const Failure& b);

}  // namespace ranksim::fuzz
