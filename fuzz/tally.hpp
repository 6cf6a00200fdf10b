#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "ranksim/outcome.hpp"

namespace ranksim::fuzz {

// What a case adds to a search's coverage.
struct Traits {
  int ranks;
  bool has_empty_rank;
  bool has_mixed_types;
};

inline constexpr std::uint64_t kNoCase = UINT64_MAX;

// What the cases that did not fail add up to, in whatever order they were run.
struct Tally {
  Tally() { first_warned.fill(kNoCase); }

  void add(std::uint64_t n, const Traits& input, const Outcome& outcome);
  void add(const Tally& other);

  std::uint64_t cases = 0;
  std::uint64_t calls = 0;
  std::uint64_t trace_hash = 0;
  Coverage coverage;
  std::uint64_t first_discarded = kNoCase;
  std::uint64_t first_with_notice = kNoCase;
  std::array<std::uint64_t, static_cast<std::size_t>(FindingKind::nondeterminism) + 1> first_warned;
};

// Why a search that found nothing is undecided, if it is.
[[nodiscard]] std::optional<std::string> too_many_discarded(std::uint64_t discarded,
                                                            std::uint64_t cases);

// The outcome of a search in which nothing failed. Its first cases with a warning, with a notice
// and with no verdict are run again, for their text.
[[nodiscard]] Outcome summarise(const Tally& tally,
                                const std::function<Outcome(std::uint64_t n)>& run_again);

}  // namespace ranksim::fuzz
