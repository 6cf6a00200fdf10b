#include "fuzz/tally.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ranksim::fuzz {
namespace {

// Past this share of discarded cases, a clean verdict would say next to nothing.
constexpr double kMostDiscarded = 0.9;

}  // namespace

void Tally::add(std::uint64_t n, const Traits& input, const Outcome& outcome) {
  ++cases;
  if (outcome.verdict == Verdict::undecided) {
    ++coverage.discarded;
    first_discarded = std::min(first_discarded, n);
    return;
  }
  calls += outcome.calls;
  trace_hash += outcome.trace_hash;
  if (coverage.fewest_ranks == 0 || input.ranks < coverage.fewest_ranks)
    coverage.fewest_ranks = input.ranks;
  coverage.most_ranks = std::max(coverage.most_ranks, input.ranks);
  if (input.has_empty_rank) ++coverage.with_empty_rank;
  if (input.has_mixed_types) ++coverage.with_mixed_types;
  if (!outcome.notices.empty()) first_with_notice = std::min(first_with_notice, n);
  for (const Finding& warning : outcome.findings) {
    std::uint64_t& first = first_warned.at(static_cast<std::size_t>(warning.kind));
    first = std::min(first, n);
  }
}

void Tally::add(const Tally& other) {
  cases += other.cases;
  calls += other.calls;
  trace_hash += other.trace_hash;
  const Coverage& more = other.coverage;
  coverage.discarded += more.discarded;
  coverage.with_empty_rank += more.with_empty_rank;
  coverage.with_mixed_types += more.with_mixed_types;
  if (more.fewest_ranks != 0 &&
      (coverage.fewest_ranks == 0 || more.fewest_ranks < coverage.fewest_ranks)) {
    coverage.fewest_ranks = more.fewest_ranks;
  }
  coverage.most_ranks = std::max(coverage.most_ranks, more.most_ranks);
  first_discarded = std::min(first_discarded, other.first_discarded);
  first_with_notice = std::min(first_with_notice, other.first_with_notice);
  for (std::size_t kind = 0; kind < first_warned.size(); ++kind) {
    first_warned.at(kind) = std::min(first_warned.at(kind), other.first_warned.at(kind));
  }
}

std::optional<std::string> too_many_discarded(std::uint64_t discarded, std::uint64_t cases) {
  if (static_cast<double>(discarded) <= kMostDiscarded * static_cast<double>(cases)) return {};
  return fmt::format("{} of {} cases were discarded", discarded, cases);
}

Outcome summarise(const Tally& tally, const std::function<Outcome(std::uint64_t n)>& run_again) {
  Outcome outcome;
  outcome.ranks = tally.coverage.most_ranks;
  outcome.cases = tally.cases;
  outcome.calls = tally.calls;
  outcome.trace_hash = tally.trace_hash;
  outcome.coverage = tally.coverage;

  for (std::size_t kind = 0; kind < tally.first_warned.size(); ++kind) {
    if (tally.first_warned.at(kind) == kNoCase) continue;
    for (Finding& warning : run_again(tally.first_warned.at(kind)).findings) {
      if (warning.kind == static_cast<FindingKind>(kind))
        outcome.findings.push_back(std::move(warning));
    }
  }
  if (tally.first_with_notice != kNoCase)
    outcome.notices = run_again(tally.first_with_notice).notices;
  if (tally.cases == 0) {
    outcome.verdict = Verdict::undecided;
    outcome.reason = "no case was run";
  } else if (const auto reason = too_many_discarded(tally.coverage.discarded, tally.cases)) {
    outcome.verdict = Verdict::undecided;
    outcome.reason = *reason;
    if (tally.first_discarded != kNoCase) {
      outcome.reason += "; for one, " + run_again(tally.first_discarded).reason;
    }
  }
  return outcome;
}

}  // namespace ranksim::fuzz
