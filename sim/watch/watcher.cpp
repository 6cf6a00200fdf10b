#include "sim/watch/watcher.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/judge/verdict.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/report/stacks.hpp"

namespace ranksim::watch {
namespace {

// Whether a rank raised on the very line where it lost the race.
bool has_struck(const Finding& race, const Outcome& outcome) {
  const Side& look = race.sides.front();
  return std::ranges::any_of(outcome.findings, [&](const Finding& finding) {
    return finding.kind == FindingKind::rank_error &&
           std::ranges::any_of(finding.sides, [&](const Side& side) {
             return std::ranges::count(side.ranks, look.ranks[0]) != 0 &&
                    report::location_of(side.stack) == report::location_of(look.stack);
           });
  });
}

}  // namespace

void Watcher::add(Rank rank, Observation observation) {
  if (auto* const use = std::get_if<FileUse>(&observation)) {
    files_.add(rank, std::move(*use));
  } else if (auto* const slept = std::get_if<Slept>(&observation)) {
    clocks_.sleep(rank, std::move(*slept));
  } else if (auto* const aliased = std::get_if<AliasedOutputs>(&observation)) {
    add_aliasing(rank, std::move(*aliased));
  } else if (auto* const replicas = std::get_if<Replicas>(&observation)) {
    replicas_.add(rank, std::move(*replicas));
  } else if (auto* const step = std::get_if<ReplicaStep>(&observation)) {
    replicas_.add(rank, std::move(*step));
  } else if (const auto* const averaging = std::get_if<Averaging>(&observation)) {
    sampling_.add(*averaging);
  } else if (const auto* const pass = std::get_if<Pass>(&observation)) {
    sampling_.add(rank, *pass);
  }
}

void Watcher::add_aliasing(Rank rank, AliasedOutputs aliased) {
  const auto [entry, is_new] = aliasings_.try_emplace(report::location_of(aliased.stack));
  Finding& finding = entry->second;
  if (is_new) {
    finding = {.kind = FindingKind::buffer_race,
               .message = fmt::format("outputs {} and {} of {} are the same memory", aliased.first,
                                      aliased.second, aliased.call),
               .sides = {side_at({}, "", std::move(aliased.stack), aliased.call)},
               .notes = {"One rank's values overwrite another's, and nothing raises.",
                         "[tensor] * n holds one tensor n times. Make each of its own: "
                         "[torch.empty_like(tensor) for _ in range(n)]."}};
  }
  std::vector<Rank>& ranks = finding.sides[0].ranks;
  ranks.push_back(rank);
  ranks = model::sorted(std::move(ranks));
}

std::vector<Finding> Watcher::conclude(Outcome& outcome) const {
  std::vector<Finding> findings = replicas_.crossed_orders();
  const bool is_whole = findings.empty() && !judge::has_error(outcome);
  for (const auto& [line, finding] : aliasings_) findings.push_back(finding);
  if (const auto& timed_out = clocks_.timed_out()) findings.push_back(*timed_out);
  for (Finding& race : files_.findings()) {
    if (has_struck(race, outcome)) race.severity = Severity::error;
    findings.push_back(std::move(race));
  }
  if (!is_whole) return findings;
  for (Finding& drift : replicas_.drifts()) findings.push_back(std::move(drift));
  sampling_.conclude(findings, outcome.notices);
  return findings;
}

}  // namespace ranksim::watch
