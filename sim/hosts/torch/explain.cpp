#include "sim/hosts/torch/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/model/diagnosis/faults.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/report/stacks.hpp"
#include "sim/report/table.hpp"

namespace ranksim::torch {
namespace {

constexpr std::size_t kMostSwallowed = 2;
constexpr std::size_t kMostGeneratorRows = 4;
constexpr std::size_t kMostStates = 3;

// An exception that every rank swallowed is part of the program's ordinary course.
std::vector<std::string> swallowed_notes(const std::map<Rank, Remarks>& remarks, Finding& finding) {
  std::map<std::pair<std::string, std::string>, std::vector<Rank>> alike;
  for (const auto& [rank, remark] : remarks) {
    if (!remark.swallowed.empty())
      alike[{remark.swallowed, report::location_of(remark.swallowed_at)}].push_back(rank);
  }
  std::vector<std::string> notes;
  for (const auto& [key, ranks] : alike) {
    if (ranks.size() == remarks.size() || notes.size() == kMostSwallowed) continue;
    notes.push_back(fmt::format("Before that, {} caught {} from {} and went on.",
                                model::name_ranks(ranks), key.first, key.second));
    Side& side = finding.sides.emplace_back();
    side.ranks = ranks;
    side.note = "swallowed " + key.first;
    side.stack = remarks.at(ranks.front()).swallowed_at;
  }
  return notes;
}

std::vector<std::string> generator_notes(const std::map<Rank, Remarks>& remarks) {
  using States = std::map<std::string, std::vector<Rank>>;
  std::map<std::pair<std::string, std::string>, States> by_seed;
  for (const auto& [rank, remark] : remarks) {
    for (const Remarks::Generator& generator : remark.generators) {
      if (!generator.seed.empty())
        by_seed[{generator.name, generator.seed}][generator.state].push_back(rank);
    }
  }
  std::vector<report::Row> rows{{"ranks", "generator", "seed", "state"}};
  for (const auto& [key, states] : by_seed) {
    if (states.size() < 2) continue;
    std::map<std::vector<Rank>, std::string> by_ranks;
    for (const auto& [state, ranks] : states) by_ranks[ranks] = state;
    for (const auto& [ranks, state] : by_ranks) {
      if (rows.size() <= kMostGeneratorRows)
        rows.push_back({model::brief_ranks(ranks), key.first, key.second, state});
    }
  }
  if (rows.size() == 1) return {};
  std::vector<std::string> notes{
      "Generators with one seed have drifted apart, which matters if a random number decides a "
      "call:"};
  for (const std::string& line : report::lay_out(rows)) notes.push_back("  " + line);
  return notes;
}

}  // namespace

void add_causes(Outcome& outcome, const std::map<Rank, Remarks>& remarks) {
  if (outcome.findings.empty()) return;
  Finding& first = outcome.findings.front();
  if (model::is_fault(first.kind) || first.kind == FindingKind::rng_desync) return;
  std::vector<std::string> notes = swallowed_notes(remarks, first);
  if (notes.empty() && first.kind != FindingKind::dtype_mismatch &&
      first.kind != FindingKind::group_mismatch)
    notes = generator_notes(remarks);
  first.notes.insert(first.notes.begin(), notes.begin(), notes.end());
}

void name_synced_states(Outcome& outcome, const model::World& world) {
  std::map<std::string_view, std::vector<Rank>> by_state;
  for (Rank rank = 0; rank < static_cast<Rank>(world.state().ranks.size()); ++rank) {
    const model::Call* const last = world.last_call(rank);
    if (world.status(rank) == model::Status::blocked && !last->extra().caller.state.empty())
      by_state[last->extra().caller.state].push_back(rank);
  }
  std::vector<std::string> parts;
  for (const auto& [state, ranks] : by_state) {
    if (parts.size() < kMostStates)
      parts.push_back(fmt::format("{} on {}", state, model::name_ranks(ranks)));
  }
  if (parts.empty()) return;
  std::vector<std::string>& notes = outcome.findings.front().notes;
  notes.insert(notes.begin(),
               fmt::format("The state that was being synced is {}.", fmt::join(parts, ", and ")));
}

void drop_consequences(Outcome& outcome) {
  bool disagree = false;
  std::erase_if(outcome.findings, [&](const Finding& finding) {
    const bool about_groups = finding.kind == FindingKind::group_mismatch;
    const bool follows = disagree && (about_groups || finding.kind == FindingKind::missing_rank ||
                                      finding.kind == FindingKind::deadlock);
    disagree |= about_groups;
    return follows;
  });
}

std::string describe_no_group(std::string_view ending) {
  return fmt::format(
      "no rank called init_process_group, so nothing was checked{}{}. See in the script's output "
      "whether it wants more --gpus, or a flag such as --local-rank",
      ending.empty() ? "" : ": ", ending);
}

}  // namespace ranksim::torch
