#include "cli/arguments.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <filesystem>

#include "cli/flag_values.hpp"
#include "ranksim/error.hpp"

namespace ranksim::cli {
namespace {

using Text = const std::string&;

constexpr const char* kExamples = R"(
Examples:
  {0} list
  {0} run mean_dtype                      a fault, and its report
  {0} run mean_dtype --fixed -n 4096      the corrected twin, on many ranks
  {0} run empty_rank_sum --shards 2+3,,0  two batches, no batch, one empty batch

Exit codes: 0 clean; 1 a finding; 2 a wrong call or bad input; 3 undecided.)";

CLI::Option* add_value(CLI::App& command, Text names, Text placeholder, Text help,
                       const std::function<void(Text)>& take) {
  return command.add_option_function<std::string>(names, take, help)->type_name(placeholder);
}

void add_common_flags(CLI::App& command, Arguments& arguments) {
  RunOptions& run = arguments.run;
  command.add_flag("--fixed", arguments.fixed, "Use the scenario's corrected twin");
  add_value(command, "--seed", "N", "Decides the schedule and the ranks' generators (default 0)",
            [&](Text text) { run.seed = parse_count("--seed", text, 0, UINT64_MAX); });
  add_value(command, "--rules", "nccl|gloo", "Whose contract and arithmetic apply (default nccl)",
            [&](Text text) { run.rules = parse_rules(text); });
  command.add_flag("--strict", run.strict, "Count warnings as errors");
  add_value(command, "--timeout", "S", "Seconds that a rank may run without a call (default 60)",
            [&](Text text) { run.timeout_s = parse_seconds("--timeout", text); });
  add_value(
      command, "--stack-kib", "N", "Each rank's stack (default 8192, down to 256 for many ranks)",
      [&](Text text) { run.stack_bytes = parse_count("--stack-kib", text, 64, 1 << 20) << 10; });
  command.add_flag_callback(
      "--no-fork", [&] { arguments.fork = false; },
      "Run in this process, for a debugger; a crash then ends it");
  add_value(command, "--json", "FILE", "Also write the report as JSON",
            [&](Text text) { arguments.json_file = parse_file_name("--json", text); });
}

void add_run(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("run", "Run one case of a scenario");
  command.callback([&] { arguments.command = Command::run; });
  command.add_option("NAME", arguments.scenario, "The scenario")->required()->type_name("");
  add_value(command, "-n,--ranks", "N", "Repeat or cut the scenario's example to N ranks",
            [&](Text text) { arguments.run.ranks = parse_ranks(text); });
  add_value(command, "--shards", "2+3,,0",
            "Each rank's batch sizes: an empty field is no batch, and 0 is an empty batch",
            [&](Text text) { arguments.run.shards = text; });
  const auto set = [&](const std::vector<std::string>& settings) {
    for (Text text : settings) {
      const auto [key, value] = parse_setting(text);
      arguments.run.parameters[key] = value;
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--set", set,
                                                     "Change a parameter of the scenario")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add_common_flags(command, arguments);
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments arguments;
  arguments.program = argc > 0 ? argv[0] : "ranksim";
  const std::string name = std::filesystem::path(arguments.program).filename();

  CLI::App app("Runs distributed code on virtual ranks, and names the fault that would hang a job.",
               name);
  app.footer(fmt::format(fmt::runtime(kExamples), name));
  app.set_version_flag("--version", "ranksim " RANKSIM_VERSION);
  app.require_subcommand(0, 1);
  app.add_subcommand("list", "List the scenarios");
  add_run(app, arguments);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see {} --help", error.what(), name));
  }
  if (app.get_subcommands().empty()) {
    throw InputError(fmt::format("give a command, such as list or run; see {} --help", name));
  }
  return arguments;
}

}  // namespace ranksim::cli
