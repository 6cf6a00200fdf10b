#include "cli/commands.hpp"

#include <fmt/format.h>

#include "cli/output.hpp"
#include "cli/validate.hpp"
#include "fuzz/saved_cases.hpp"
#include "ranksim/error.hpp"
#include "real/interrupts.hpp"
#include "real/side_by_side.hpp"
#include "sim/fiber/host.hpp"
#include "sim/program/host.hpp"
#include "sim/report/printable.hpp"
#include "sim/report/table.hpp"
#include "sim/scenario/backend.hpp"
#include "sim/scenario/example.hpp"
#include "sim/scenario/registry.hpp"

namespace ranksim::cli {
namespace {

Scenario twin_of(const std::string& name, const Arguments& arguments) {
  const Scenario named = scenario::find_scenario(name);
  return arguments.fixed ? named.fixed_twin() : named;
}

Scenario scenario_of(const scenario::CaseFile& saved, const Arguments& arguments) {
  try {
    return twin_of(saved.scenario, arguments);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: scenario: {}", saved.path, error.what()));
  }
}

// One case, in the simulator and if asked on a real back end.
class CaseRunner {
 public:
  explicit CaseRunner(const Arguments& arguments) : arguments_(arguments) {
    try {
      if (arguments.backend) launcher_.emplace(launch_options(arguments));
    } catch (const real::Unavailable& missing) {
      missing_ = missing.what();
    }
  }

  [[nodiscard]] std::optional<int> fixed_size() const {
    return launcher_ ? launcher_->fixed_size() : std::nullopt;
  }

  int run(const fuzz::Subject& unlimited, const scenario::Case& input,
          const std::function<void(Outcome&)>& annotate) {
    const fuzz::Subject subject = unlimited.with_time_limit(arguments_.options.time_s);
    if (!arguments_.backend) {
      return subject.report(input, [&](Outcome outcome) {
        annotate(outcome);
        return publish(outcome, arguments_);
      });
    }
    scenario::check_process_ranks(input.ranks());
    Outcome outcome = subject.outcome(input);
    annotate(outcome);
    if (launcher_) missing_ = launcher_->obstacle_to(input.ranks());
    if (missing_) {
      real::add_skipped_run(outcome, *arguments_.backend, *missing_);
      outcome.verdict =
          Verdict::undecided;  // what was asked for could not be done, whatever was simulated
      outcome.reason = *missing_;
    } else {
      real::add_real_run(outcome, subject.spec(), input, subject.settings(), fiber::run_on_fibers,
                         *launcher_, subject.settings().timeout_s);
    }
    const int exit_code = !launcher_ || launcher_->speaks() ? publish(outcome, arguments_)
                                                            : exit_code_of(outcome.verdict);
    if (launcher_) launcher_->finish();
    return exit_code;
  }

 private:
  const Arguments& arguments_;
  std::optional<real::Launcher> launcher_;
  std::optional<std::string> missing_;
};

}  // namespace

int list_command() {
  std::vector<report::Row> rows{{"", ""}};
  for (const Scenario& known : scenario::registered_scenarios()) {
    const detail::ScenarioSpec& spec = detail::Access::spec(known);
    std::string summary = spec.summary;
    for (const auto& [name, value] : spec.parameters) {
      summary += fmt::format("{}[{}={}]", summary.empty() ? "" : " ", name, to_string(value));
    }
    rows.push_back({report::printable(spec.name), report::printable(summary)});
  }
  const std::vector<std::string> lines = report::lay_out(rows);
  for (const std::string& line : std::span(lines).subspan(1)) fmt::print("{}\n", line);
  return kClean;
}

int run_command(const Arguments& arguments) {
  const CheckOptions& options = arguments.options;
  const fuzz::Subject subject(twin_of(arguments.subject, arguments), scenario::settings_of(options),
                              arguments.fork);
  CaseRunner runner(arguments);
  const std::optional<int> ranks =
      arguments.ranks || arguments.shards ? arguments.ranks : runner.fixed_size();
  const scenario::Case input =
      scenario::example_case(subject.spec(), {.ranks = ranks,
                                              .shards = arguments.shards,
                                              .parameters = options.parameters,
                                              .seed = options.seed});
  return runner.run(subject, input, [](Outcome&) {});
}

int fuzz_command(const Arguments& arguments) {
  fuzz::Campaign campaign(twin_of(arguments.subject, arguments), arguments.options, arguments.fork,
                          arguments.sharing);
  return fuzz::run_campaign(campaign,
                            [&](const Outcome& outcome) { return publish(outcome, arguments); });
}

int replay_command(const Arguments& arguments) {
  scenario::CaseFile saved = scenario::read_case_file(arguments.subject);
  saved.input.seed = arguments.seed.value_or(saved.input.seed);
  for (const auto& [name, value] : arguments.options.parameters)
    saved.input.parameters[name] = value;
  scenario::Settings settings = scenario::settings_of(arguments.options);
  settings.rules = arguments.rules.value_or(saved.rules);
  settings.strict |= saved.strict;
  const fuzz::Subject subject(scenario_of(saved, arguments), settings, arguments.fork);
  saved.input = scenario::fit_case(saved, subject.spec());
  return CaseRunner(arguments).run(subject, saved.input, [&](Outcome& outcome) {
    fuzz::note_replay(outcome, subject.spec(), saved);
  });
}

int exec_command(const Arguments& arguments) {
  const CheckOptions& options = arguments.options;
  const real::InterruptGuard guard;
  return publish(program::run_program({arguments.program, arguments.ranks.value_or(2),
                                       arguments.process_per_rank, options.seed, options.strict,
                                       options.timeout_s, real::InterruptGuard::check,
                                       scenario::parse_allowances(options.allow), options.time_s}),
                 arguments);
}

}  // namespace ranksim::cli
