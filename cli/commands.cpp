#include "cli/commands.hpp"

#include <fmt/core.h>

#include "cli/output.hpp"
#include "sim/fiber/supervisor.hpp"
#include "sim/report/printable.hpp"
#include "sim/report/table.hpp"
#include "sim/scenario/backend.hpp"
#include "sim/scenario/evaluate.hpp"
#include "sim/scenario/example.hpp"
#include "sim/scenario/registry.hpp"

namespace ranksim::cli {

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
  const Scenario named = scenario::find_scenario(arguments.scenario);
  const Scenario chosen = arguments.fixed ? named.fixed_twin() : named;
  const auto run_and_publish = [&] { return publish(run(chosen, arguments.run), arguments); };
  if (!arguments.fork) return run_and_publish();

  const fiber::ChildEnd end = fiber::run_in_child([&] { return guarded(run_and_publish); });
  if (!end.crash) return end.exit_code;
  const detail::ScenarioSpec& spec = detail::Access::spec(chosen);
  Outcome outcome;
  outcome.verdict = Verdict::finding;
  outcome.findings = {fiber::describe_crash(*end.crash)};
  scenario::describe_run(outcome, spec, scenario::example_case(spec, arguments.run),
                         scenario::settings_of(arguments.run));
  return publish(outcome, arguments);
}

}  // namespace ranksim::cli
