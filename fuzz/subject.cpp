#include "fuzz/subject.hpp"

#include "sim/fiber/host.hpp"
#include "sim/fiber/shared.hpp"
#include "sim/fiber/supervisor.hpp"
#include "sim/scenario/backend.hpp"
#include "sim/scenario/endings.hpp"
#include "sim/scenario/evaluate.hpp"
#include "sim/scenario/judgement.hpp"

namespace ranksim::fuzz {
namespace {

Outcome bare_outcome_of(const fiber::Crash& crash) {
  Outcome outcome;
  outcome.verdict = Verdict::finding;
  outcome.findings = {fiber::describe_crash(crash)};
  return outcome;
}

}  // namespace

Probe probe_of(const fiber::Crash& crash) {
  Failure failure = failure_of(bare_outcome_of(crash)).value();
  if (crash.cause == fiber::Crash::Cause::stalled) failure.wording = 0;  // it names the timeout
  return {Verdict::finding, failure, crash};
}

const detail::ScenarioSpec& Subject::spec() const { return detail::Access::spec(scenario_); }

Subject Subject::with_timeout(double timeout_s) const {
  Subject changed = *this;
  changed.settings_.timeout_s = timeout_s;
  return changed;
}

Subject Subject::with_time_limit(std::optional<double> time_s) const {
  Subject changed = *this;
  changed.time_s_ = time_s;
  return changed;
}

Subject Subject::without_unwinding() const {
  Subject changed = *this;
  changed.settings_.unwinds = false;
  return changed;
}

bool Subject::hides_a_finding(const fiber::Crash& crash) const {
  return crash.unwinding_after >= 0 && settings_.unwinds;
}

Outcome Subject::judge(const scenario::Case& input) const {
  return scenario::evaluate(spec(), input, settings_, fiber::run_on_fibers,
                            scenario::Standard::Effort::full);
}

bool Subject::refuses_empty_batches(const scenario::Case& with,
                                    const scenario::Case& without) const {
  const auto refuses = [&] {
    return scenario::refuses_empty_batches(spec(), with, settings_, fiber::run_on_fibers);
  };
  if (!isolated_) return refuses();
  const fiber::ChildEnd end = fiber::run_in_child([&] {
    fiber::drop_output();
    return refuses() ? 1 : 0;
  });
  return end.crash ? probe(without, true).verdict != Verdict::finding : end.exit_code != 0;
}

Probe Subject::probe(const scenario::Case& input, bool quiet) const {
  const auto probe_here = [&] {
    const Outcome outcome = judge(input);
    return Probe{outcome.verdict, failure_of(outcome), {}};
  };
  if (!isolated_) return probe_here();

  const fiber::Shared<Probe> probe;
  const fiber::ChildEnd end = fiber::run_in_child([&] {
    if (quiet) fiber::drop_output();
    *probe = probe_here();
    return 0;
  });
  if (!end.crash) return *probe;
  return hides_a_finding(*end.crash) ? without_unwinding().probe(input, quiet)
                                     : probe_of(*end.crash);
}

int Subject::report(const scenario::Case& input, const Publish& publish) const {
  const auto report_here = [&] { return publish(not_isolated().outcome(input)); };
  if (!isolated_) return report_here();
  const auto end = fiber::run_in_child(report_here, time_s_);
  if (!end) return publish(outcome_of_time_up(input));
  if (!end->crash) return end->exit_code;
  if (hides_a_finding(*end->crash)) return without_unwinding().report(input, publish);
  return publish(outcome_of(*end->crash, input));
}

Outcome Subject::outcome(const scenario::Case& input) const {
  if (isolated_) {
    const auto try_it = [&] {
      fiber::drop_output();
      return static_cast<int>(judge(input).verdict);
    };
    const auto end = fiber::run_in_child(try_it, time_s_);
    if (!end) return outcome_of_time_up(input);
    if (end->crash)
      return hides_a_finding(*end->crash) ? without_unwinding().outcome(input)
                                          : outcome_of(*end->crash, input);
  }
  Outcome whole = scenario::evaluate(spec(), input, settings_, fiber::run_on_fibers);
  scenario::describe_run(whole, spec(), input, settings_);
  return whole;
}

Outcome Subject::outcome_of_time_up(const scenario::Case& input) const {
  Outcome outcome;
  outcome.verdict = Verdict::undecided;
  outcome.reason = scenario::describe_time_up(time_s_.value());
  scenario::describe_run(outcome, spec(), input, settings_);
  return outcome;
}

Outcome Subject::outcome_of(const fiber::Crash& crash, const scenario::Case& input) const {
  Outcome outcome = bare_outcome_of(crash);
  if (crash.rounds_directed) {
    outcome.verdict = Verdict::undecided;
    outcome.reason = std::exchange(outcome.findings, {}).front().message;
  } else if (crash.ranks != input.ranks()) {
    auto& notes = outcome.findings[0].notes;
    notes.insert(notes.begin(), scenario::kReferenceNote);
  }
  scenario::describe_run(outcome, spec(), input, settings_);
  return outcome;
}

}  // namespace ranksim::fuzz
