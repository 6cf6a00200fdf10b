#include "sim/model/diagnosis/faults.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/model/diagnosis/sides.hpp"
#include "sim/model/rank_text.hpp"

namespace ranksim::model {
namespace {

std::string buffer_of(const Race& race) {
  return fmt::format("the {} of a pending {}", race.on_output ? "output" : "input",
                     race.pending->call.name());
}

std::vector<std::string> advice_on(FindingKind kind, const State& state) {
  if (kind == FindingKind::buffer_race) {
    return {"On real hardware the call sees old data, new data or a mix, by timing.",
            "Wait for the call before you use its buffer, or give the call a copy."};
  }
  const bool strands_peers =
      std::any_of(state.ranks.begin(), state.ranks.end(),
                  [](const RankState& rank) { return rank.status == Status::blocked; });
  if (kind == FindingKind::rank_error && strands_peers) {
    return {"In a real job the other ranks wait for it until a timeout ends them.",
            "If the check depends on the data, reduce first and check the total on every rank."};
  }
  return {};
}

Finding describe_kind(const State& state, FindingKind kind) {
  const Fault* first = nullptr;
  std::vector<Rank> like_first;
  bool all_alike = true;
  for (const auto& [rank, fault] : state.faults) {
    if (fault.kind != kind) continue;
    if (first == nullptr) first = &fault;
    if (fault.what == first->what) {
      like_first.push_back(rank);
    } else {
      all_alike = false;
    }
  }

  SideTable sides(state);
  for (const auto& [rank, fault] : state.faults) {
    if (fault.kind != kind) continue;
    for (const Fault::Place& place : fault.places) sides.add(rank, nullptr, place.note, place.at);
    if (!fault.places.empty()) continue;
    std::string note = all_alike ? "" : fault.headline();
    std::vector<Frame> at = fault.at;
    if (!fault.call && at.empty()) {
      const Call* last = state.of(rank).history.last();
      if (!note.empty()) note += "; ";
      note += last == nullptr ? "before its first call" : fmt::format("after its {}", last->name());
      if (last != nullptr) at = last->stack();
    }
    sides.add(rank, fault.call ? &*fault.call : nullptr, note, at);
  }

  // A text of several lines, such as a failed assertion's, goes on in the notes.
  std::vector<std::string> lines;
  for (std::size_t start = 0; start <= first->what.size();) {
    const std::size_t end = std::min(first->what.find('\n', start), first->what.size());
    if (end > start || lines.empty()) lines.push_back(first->what.substr(start, end - start));
    start = end + 1;
  }
  Finding finding{.kind = kind,
                  .message = fmt::format("{} {}", name_ranks(like_first), lines.front()),
                  .sides = sides.take(),
                  .notes = {lines.begin() + 1, lines.end()},
                  .deed = lines.front()};
  const std::vector<std::string> advice =
      first->advice != nullptr ? std::vector<std::string>{first->advice} : advice_on(kind, state);
  finding.notes.insert(finding.notes.end(), advice.begin(), advice.end());
  return finding;
}

}  // namespace

Fault invalid_call(const Call& call, std::string_view problem) {
  return {.kind = FindingKind::invalid_call,
          .what = fmt::format("called {} {}", call.name(), problem),
          .call = call};
}

Fault invalid_step(std::string_view what, const Site& site) {
  return {.kind = FindingKind::invalid_call, .what = std::string(what), .at = {frame_of(site)}};
}

Fault race_between_calls(const Race& race, const Call& later) {
  return {.kind = FindingKind::buffer_race,
          .what = fmt::format("gave {} to {}", buffer_of(race), later.name()),
          .call = race.pending->call,
          .at = later.stack()};
}

Fault race_with_use(const Race& race, Use use, const Site& site) {
  const char* verb = use == Use::read ? "read" : use == Use::write ? "wrote to" : "freed";
  Fault fault{.kind = FindingKind::buffer_race,
              .what = fmt::format("{} {}", verb, buffer_of(race)),
              .call = race.pending->call};
  if (site.line != 0) fault.at = {frame_of(site)};
  return fault;
}

Fault race_between_streams(const StreamRace& race, const Site& site) {
  const auto place = [](const StreamUse& use) {
    return Fault::Place{
        fmt::format("{} on {}, by {}", use.writes ? "written" : "read", use.stream, use.name),
        use.stack};
  };
  return {
      .kind = FindingKind::buffer_race,
      .what = fmt::format("used {} in {} on {}, and in {} on {}, with no wait between\n"
                          "On real hardware the two run at once, and the result depends on timing.",
                          race.is_reused ? "one block of memory" : "one tensor", race.earlier.name,
                          race.earlier.stream, race.later.name, race.later.stream),
      .advice = race.is_reused
                    ? "The first tensor was freed, and the second got its memory. Keep it until "
                      "its stream is waited for, or call record_stream on it."
                    : "Have the second stream wait for the first: call wait() on the work of an "
                      "asynchronous call, or else wait_stream or wait_event.",
      .places = {place(race.earlier), place(race.later)},
      .site = site};
}

Fault race_found_late(const Race& race) {
  return {.kind = FindingKind::buffer_race,
          .what = fmt::format("changed {} before waiting for it", buffer_of(race)),
          .call = race.pending->call};
}

std::vector<Finding> describe_faults(const State& state) {
  std::vector<Finding> findings;
  for (const auto& entry : state.faults) {
    const FindingKind kind = entry.second.kind;
    const auto same_kind = [&](const Finding& finding) { return finding.kind == kind; };
    if (std::none_of(findings.begin(), findings.end(), same_kind)) {
      findings.push_back(describe_kind(state, kind));
    }
  }
  return findings;
}

}  // namespace ranksim::model
