#include "sim/compare/conclusion.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/compare/numbers.hpp"
#include "sim/judge/verdict.hpp"
#include "sim/model/rank_text.hpp"

namespace ranksim::compare {
namespace {

using model::count_of;

constexpr std::size_t kMostPlaces = 6;

std::string list_of(const std::set<std::string>& places) {
  std::vector<std::string> shown(places.begin(), places.end());
  std::ranges::stable_sort(shown, {}, &std::string::size);
  shown.resize(std::min(shown.size(), kMostPlaces));
  return fmt::format("{}{}", fmt::join(shown, ", "), places.size() > kMostPlaces ? ", ..." : "");
}

void add_notices(Outcome& outcome, const Runs& runs, const NumberVerdicts& numbers) {
  const Gradients& gradients = runs.one.gradients;
  if (const auto& excuse = gradients.excuse()) {
    outcome.notices.push_back(fmt::format(
        "the gradients of {} of {} are not judged; step {} may rightly differ, since {}",
        gradients.steps() - gradients.compared(), count_of(gradients.steps(), "step"), excuse->step,
        excuse->reason));
  }
  if (runs.many.steps > gradients.steps()) {
    outcome.notices.push_back(fmt::format("rank 0 takes {}, but the one rank only {}",
                                          count_of(runs.many.steps, "step"), gradients.steps()));
  }
  for (const auto& [reason, places] : numbers.excused) {
    outcome.notices.push_back(
        fmt::format("numbers at {} differ, and rightly may, because {}", list_of(places), reason));
  }
  if (numbers.unjudged != 0) {
    outcome.notices.push_back(fmt::format(
        "not judged, as timings, local values or progress: {} at {}; --expect makes a line binding",
        count_of(numbers.unjudged, "number"), list_of(numbers.unjudged_at)));
  }
  if (runs.many.lines_left_out != 0) {
    outcome.notices.push_back(fmt::format("not judged, as too many from one place: {}",
                                          count_of(runs.many.lines_left_out, "line")));
  }
}

}  // namespace

void conclude(Outcome& outcome, const Runs& runs, const Dependence& dependence,
              const Terms& terms) {
  double epsilon = terms.epsilon;
  for (const auto& [rank, circumstances] : runs.many.circumstances)
    epsilon = std::max(epsilon, circumstances.epsilon);
  const Gradients& gradients = runs.one.gradients;
  NumberVerdicts numbers = judge_numbers(runs, dependence, epsilon);
  std::vector<Finding> findings = std::move(numbers.findings);
  if (auto finding = gradients.finding(runs.ranks))
    findings.insert(findings.begin(), std::move(*finding));
  // What differs after the first error is most often its consequence.
  const auto first = std::ranges::find_if(findings, [&](const Finding& finding) {
    return finding.severity == Severity::error && !is_allowed(terms.allowances, finding);
  });
  if (first != findings.end()) findings.erase(first + 1, findings.end());
  const bool has_differences = !findings.empty();
  outcome.comparison = {gradients.compared(), numbers.agreed, gradients.errors()};
  judge::add_findings(outcome, std::move(findings), terms.allowances);
  judge::settle_verdict(outcome, terms.strict, terms.allowances);
  if (outcome.verdict == Verdict::finding) return;

  add_notices(outcome, runs, numbers);
  if (terms.expects && !numbers.has_expected) {
    judge::leave_undecided(outcome, "--expect matches no line of rank 0 that has a number");
  } else if (terms.has_broken_probe && !numbers.untried_at.empty()) {
    judge::leave_undecided(
        outcome,
        fmt::format("numbers at {} differ from the one rank's. Whether they are local cannot be "
                    "told, since the script fails before them if its clock or its calls' results "
                    "are changed. Give --expect or --skip for those lines",
                    list_of(numbers.untried_at)));
  } else if (!has_differences && gradients.compared() == 0 && numbers.agreed == 0) {
    judge::leave_undecided(outcome,
                           "nothing could be compared: neither a step's gradients, nor a number "
                           "that depends on other ranks");
  }
  if (outcome.verdict == Verdict::undecided) outcome.grounds = detail::Grounds::no_result;
}

}  // namespace ranksim::compare
