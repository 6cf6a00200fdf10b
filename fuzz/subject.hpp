#pragma once

#include <functional>
#include <optional>

#include "fuzz/failure.hpp"
#include "sim/fiber/crash.hpp"
#include "sim/scenario/case.hpp"
#include "sim/scenario/host.hpp"

namespace ranksim::fuzz {

// Takes a finished outcome and returns an exit code. It may be called in a child process.
using Publish = std::function<int(Outcome)>;

// The little that comes back from a case that was run in a child.
struct Probe {
  Verdict verdict = Verdict::clean;
  std::optional<Failure> failure;
  std::optional<fiber::Crash> crash;
};

[[nodiscard]] Probe probe_of(const fiber::Crash& crash);

// A scenario and how to run it: here, or in child processes so that a case which crashes or stalls
// is one more finding.
class Subject {
 public:
  Subject(Scenario scenario, const scenario::Settings& settings, bool isolated)
      : scenario_(std::move(scenario)), settings_(settings), isolated_(isolated) {}

  [[nodiscard]] const detail::ScenarioSpec& spec() const;
  [[nodiscard]] const scenario::Settings& settings() const { return settings_; }
  [[nodiscard]] bool isolated() const { return isolated_; }

  [[nodiscard]] Subject not_isolated() const { return {scenario_, settings_, false}; }
  [[nodiscard]] Subject with_timeout(double timeout_s) const;

  // For an isolated subject: `report` and `outcome` give up after this long.
  [[nodiscard]] Subject with_time_limit(std::optional<double> time_s) const;

  // Always in this process, and without the fields that only a report needs.
  [[nodiscard]] Outcome judge(const scenario::Case& input) const;

  // Takes a case on one rank, with and without empty batches.
  [[nodiscard]] bool refuses_empty_batches(const scenario::Case& with,
                                           const scenario::Case& without) const;

  // A quiet child's output is dropped.
  [[nodiscard]] Probe probe(const scenario::Case& input, bool quiet = false) const;

  // Runs a case and publishes its whole outcome.
  int report(const scenario::Case& input, const Publish& publish) const;

  // The whole outcome, in this process. An isolated subject first tries the case in a child.
  [[nodiscard]] Outcome outcome(const scenario::Case& input) const;

  [[nodiscard]] Outcome outcome_of(const fiber::Crash& crash, const scenario::Case& input) const;

  // A handler that exits when its rank is unwound is no cause. The case is then run without that.
  [[nodiscard]] bool hides_a_finding(const fiber::Crash& crash) const;

 private:
  [[nodiscard]] Subject without_unwinding() const;
  [[nodiscard]] Outcome outcome_of_time_up(const scenario::Case& input) const;

  Scenario scenario_;
  scenario::Settings settings_;
  bool isolated_;
  std::optional<double> time_s_;
};

}  // namespace ranksim::fuzz
