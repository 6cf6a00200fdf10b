#include "sim/judge/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "sim/api/outcome_fields.hpp"

namespace ranksim::judge {
namespace {

using detail::Grounds;

// An error decides. Without one, any reason to doubt the run keeps it from being clean.
void decide(Outcome& outcome) {
  if (!has_error(outcome)) {
    outcome.verdict = outcome.reason.empty() ? Verdict::clean : Verdict::undecided;
    return;
  }
  outcome.verdict = Verdict::finding;
  outcome.reason.clear();
  if (outcome.grounds != Grounds::allowed_stop && outcome.grounds != Grounds::crashed)
    outcome.grounds = Grounds::checked;
}

std::vector<Side> folded(std::vector<Side> sides) {
  std::vector<Side> kept;
  std::map<std::string, std::size_t> index_of;
  for (Side& side : sides) {
    const std::vector<int> ranks = std::exchange(side.ranks, {});
    const auto [entry, is_new] = index_of.try_emplace(os::wire::pack(side), kept.size());
    if (is_new) kept.push_back(std::move(side));
    std::ranges::copy(ranks, std::back_inserter(kept[entry->second].ranks));
  }
  return kept;
}

}  // namespace

bool has_error(const Outcome& outcome) {
  return std::ranges::count(outcome.findings, Severity::error, &Finding::severity) != 0;
}

void settle_verdict(Outcome& outcome, bool strict, std::span<const model::Allowance> allowances) {
  for (Finding& finding : outcome.findings) {
    if (strict) finding.severity = Severity::error;
  }
  if (has_error(outcome) && is_allowed(allowances, outcome.findings.front())) {
    outcome.grounds = Grounds::allowed_stop;
    outcome.notices.push_back(fmt::format("{} is allowed, but a run cannot go on past it",
                                          name_of(outcome.findings.front().kind)));
  }
  decide(outcome);
}

void leave_undecided(Outcome& outcome, std::string reason) {
  if (outcome.reason.empty()) outcome.reason = std::move(reason);
  decide(outcome);
}

Outcome undecided(std::string reason) {
  Outcome outcome;
  withhold_verdict(outcome, std::move(reason));
  return outcome;
}

void withhold_verdict(Outcome& outcome, std::string reason) {
  outcome.verdict = Verdict::undecided;
  outcome.reason = std::move(reason);
}

void lead_with(Outcome& outcome, Finding finding, std::span<const model::Allowance> allowances) {
  if (is_allowed(allowances, finding)) return model::note_allowed(outcome, finding);
  outcome.findings.insert(outcome.findings.begin(), std::move(finding));
  outcome.grounds = Grounds::checked;
  decide(outcome);
}

void add_findings(Outcome& outcome, std::vector<Finding> findings,
                  std::span<const model::Allowance> allowances) {
  std::ptrdiff_t errors = 0;
  for (Finding& finding : findings) {
    if (is_allowed(allowances, finding)) {
      model::note_allowed(outcome, finding);
    } else if (finding.severity == Severity::error) {
      outcome.findings.insert(outcome.findings.begin() + errors++, std::move(finding));
    } else {
      outcome.findings.push_back(std::move(finding));
    }
  }
}

void follow(Outcome& later, const Outcome& earlier) {
  const auto is_new = [&](FindingKind kind) {
    return std::ranges::count(later.allowed, kind) == 0;
  };
  if (std::ranges::any_of(earlier.allowed, is_new)) {
    std::ranges::copy(earlier.allowed, std::back_inserter(later.allowed));
    std::ranges::copy(earlier.notices, std::back_inserter(later.notices));
  }
  for (const Finding& warning : earlier.findings) {
    if (std::ranges::count(later.findings, warning.kind, &Finding::kind) == 0)
      later.findings.push_back(warning);
  }
  later.calls += earlier.calls;
  later.trace_hash = detail::derive_seed(earlier.trace_hash, later.trace_hash);
  if (later.ranks == 0) std::tie(later.ranks, later.rules) = std::tie(earlier.ranks, earlier.rules);
}

void compare_with_saved(Outcome& outcome, const cases::CaseFile& saved) {
  outcome.case_file = saved.path;
  if (saved.fixed_twin && !outcome.fixed_twin) {
    outcome.notices.emplace_back("the case was saved from the fixed twin; --fixed runs that one");
    return;
  }
  if (!saved.finding || outcome.verdict == Verdict::undecided) return;
  const std::string_view kind = name_of(*saved.finding);
  if (outcome.verdict == Verdict::clean) {
    outcome.notices.push_back(fmt::format("the saved finding, {}, is gone", kind));
  } else if (const Finding& now = outcome.findings.front(); now.kind != saved.finding) {
    outcome.notices.push_back(
        fmt::format("the finding has changed: it was {}, and is now {}", kind, name_of(now.kind)));
  } else if (!saved.message.empty() && now.message != saved.message) {
    outcome.notices.push_back(fmt::format("the message has changed: it was \"{}\"", saved.message));
  }
}

void compare_with_real(Outcome& simulated, detail::RealRun real) {
  using Ending = detail::RealRun::Ending;
  real.simulated = simulated.verdict;
  real.sides = folded(std::move(real.sides));
  if (simulated.verdict == Verdict::finding) {
    if (real.ending == Ending::agrees) real.ending = Ending::tolerated;
  } else if (real.ending == Ending::skipped) {
    leave_undecided(simulated, real.message);
  } else if (real.ending != Ending::agrees) {
    const FindingKind kind = real.ending == Ending::hang    ? FindingKind::stalled
                             : real.ending == Ending::crash ? FindingKind::rank_error
                                                            : FindingKind::wrong_result;
    lead_with(
        simulated,
        {.kind = kind,
         .message = fmt::format("on {}, {}", name_of(real.backend), real.message),
         .sides = real.sides,
         .notes = {
             "The simulator finds no fault in this case. Look at the machine, the library, and at "
             "state that simulated ranks share and real ones do not."}});
  }
  simulated.real = std::move(real);
}

std::string describe_time_up(double time_s) {
  return fmt::format("the run was still going when its --time of {} s was up", time_s);
}

}  // namespace ranksim::judge
