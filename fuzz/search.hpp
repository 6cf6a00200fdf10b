#pragma once

#include <array>
#include <cstdint>

#include "fuzz/campaign.hpp"

namespace ranksim::fuzz {

inline constexpr std::uint64_t kNoCase = UINT64_MAX;

// What the cases that did not fail add up to, in whatever order they were run.
struct Tally {
  Tally() { first_warned.fill(kNoCase); }

  void add(std::uint64_t n, const scenario::Case& input, const Outcome& outcome);
  void add(const Tally& other);

  std::uint64_t cases = 0;
  std::uint64_t calls = 0;
  std::uint64_t trace_hash = 0;
  Coverage coverage;
  std::uint64_t first_discarded = kNoCase;
  std::array<std::uint64_t, static_cast<std::size_t>(FindingKind::nondeterminism) + 1> first_warned;
};

struct Search {
  std::uint64_t failed_at = kNoCase;  // the first case that fails, however many jobs there are
  Probe probe;
  Tally tally;
};

// Runs a campaign's fresh cases, with a progress line if standard error is a terminal. Jobs are
// processes and not threads, because ranks may use globals.
[[nodiscard]] Search search(Campaign& campaign);

}  // namespace ranksim::fuzz
