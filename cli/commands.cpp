#include "cli/commands.hpp"

#include <fmt/core.h>

#include "cli/output.hpp"
#include "fuzz/saved_cases.hpp"
#include "ranksim/error.hpp"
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

fuzz::Publish publisher(const Arguments& arguments) {
  return [&arguments](const Outcome& outcome) { return publish(outcome, arguments); };
}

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
  const scenario::Case input =
      scenario::example_case(subject.spec(), {.ranks = arguments.ranks,
                                              .shards = arguments.shards,
                                              .parameters = options.parameters,
                                              .seed = options.seed});
  return subject.report(input, publisher(arguments));
}

int fuzz_command(const Arguments& arguments) {
  fuzz::Campaign campaign(twin_of(arguments.subject, arguments), arguments.options, arguments.fork,
                          arguments.sharing);
  return fuzz::run_campaign(campaign, publisher(arguments));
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
  return fuzz::replay_case(subject, saved, publisher(arguments));
}

}  // namespace ranksim::cli
