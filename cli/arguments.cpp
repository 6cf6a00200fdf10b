#include "cli/arguments.hpp"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <filesystem>

#include "fuzz/flag_values.hpp"
#include "ranksim/error.hpp"
#include "sim/scenario/backend.hpp"
#include "sim/scenario/registry.hpp"

namespace ranksim::cli {
namespace {

using Text = const std::string&;
using fuzz::parse_count;
using fuzz::parse_path;

constexpr unsigned kMostJobs = 1024;

constexpr const char* kExamples = R"(
Examples:
  {0} list
  {0} run {1}
  {0} run {1} --fixed --ranks 4096
  {0} run {1} --shards 2+3,,0
  {0} fuzz {1} --ranks 2-4 --time 60 -j 2
  {0} replay .ranksim/CASE.json --fixed
  {0} validate --backend gloo --junit nightly.xml
  {0} exec --ranks 4 -- ./nccl_program --its-flag

Exit codes: 0 clean; 1 a finding; 2 a wrong call or bad input; 3 undecided.)";

// One of this program's scenarios that has data to shard.
std::string example_name() {
  for (const Scenario& known : scenario::registered_scenarios()) {
    if (!detail::Access::spec(known).columns.empty()) return known.name();
  }
  return "NAME";
}

class Parser {
 public:
  explicit Parser(const std::string& name)
      : app_("Runs distributed code on virtual ranks, and names the fault that would hang a job.",
             name) {
    app_.footer(fmt::format(fmt::runtime(kExamples), name, example_name()));
    app_.set_version_flag("--version", "ranksim " RANKSIM_VERSION);
    app_.require_subcommand(0, 1);
    add_command(Command::list, "list", "List the scenarios");
    add_run();
    add_fuzz();
    add_replay();
    add_validate();
    add_exec();
  }

  std::optional<Arguments> parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return {};
    } catch (const CLI::ParseError& error) {
      throw InputError(fmt::format("{}; see {} --help", error.what(), app_.get_name()));
    }
    if (app_.get_subcommands().empty()) {
      throw InputError(
          fmt::format("give a command, such as list or run; see {} --help", app_.get_name()));
    }
    if (!arguments_.fork && arguments_.sharing.jobs > 1)
      throw InputError("--no-fork leaves no way to run several jobs");
    if (!arguments_.fork && options().time_s && arguments_.command != Command::fuzz)
      throw InputError("--no-fork leaves no way to end a run at --time");
    if (arguments_.command == Command::exec &&
        (arguments_.backend || arguments_.rules == Rules::gloo))
      throw InputError(
          "exec only simulates, under the nccl rules; for a real run, start the program itself");
    if (arguments_.backend) {
      if (arguments_.command == Command::fuzz)
        throw InputError("fuzz only simulates; replay its case with --backend");
      if (arguments_.rules && arguments_.rules != arguments_.backend)
        throw InputError("on a real back end, the rules are that back end's; leave --rules out");
      arguments_.rules = arguments_.backend;
    }
    if (arguments_.share_gpu && arguments_.backend != Rules::nccl)
      throw InputError("--share-gpu is for --backend nccl");
    options().seed = arguments_.seed.value_or(0);
    options().rules = arguments_.rules.value_or(Rules::nccl);
    arguments_.sharing.program = argv[0];
    return arguments_;
  }

 private:
  CheckOptions& options() { return arguments_.options; }

  // The methods below add to the command that was added last.
  void add_command(Command command, Text name, Text help) {
    command_ = app_.add_subcommand(name, help);
    command_->callback([this, command] { arguments_.command = command; });
  }

  void add_subject(Text placeholder, Text help) {
    command_->add_option(placeholder, arguments_.subject, help)->required()->type_name("");
  }

  void add_value(Text names, Text placeholder, Text help, const std::function<void(Text)>& take) {
    command_->add_option_function<std::string>(names, take, help)->type_name(placeholder);
  }

  void add_run() {
    add_command(Command::run, "run", "Run one case of a scenario");
    add_subject("NAME", "The scenario");
    add_value("-n,--ranks", "N", "Repeat or cut the scenario's example to N ranks",
              [this](Text text) { arguments_.ranks = fuzz::parse_ranks(text); });
    add_value("--shards", "2+3,,0",
              "Each rank's batch sizes: an empty field is no batch, and 0 is an empty batch",
              [this](Text text) { arguments_.shards = text; });
    add_time_limit();
    add_share_gpu();
    add_scenario_flags();
  }

  void add_fuzz() {
    add_command(Command::fuzz, "fuzz", "Search for a failing case, shrink it and save it");
    add_subject("NAME", "The scenario");
    add_value("-n,--ranks", "4|1-8|2,4,8", "The rank counts to try (default 1-8)",
              [this](Text text) { options().ranks = fuzz::parse_rank_range(text); });
    add_value("--layouts", "any|equal_steps|equal_batches",
              "Only the shards that your loader can make (default any)",
              [this](Text text) { options().layouts = fuzz::parse_layouts(text); });
    add_value("--cases", "N", "How many cases to try (default 10000, or no limit with --time)",
              [this](Text text) { options().cases = parse_count("--cases", text, 1, INT64_MAX); });
    add_value("--time", "S", "Stop after this many seconds",
              [this](Text text) { options().time_s = fuzz::parse_seconds("--time", text); });
    add_value("-j,--jobs", "N", "Search in N processes (default 1)", [this](Text text) {
      arguments_.sharing.jobs = static_cast<unsigned>(parse_count("-j", text, 1, kMostJobs));
    });
    add_value("--part", "I/N", "Take the I-th of N parts of the cases, counted from 0 or from 1",
              [this](Text text) {
                std::tie(arguments_.sharing.part, arguments_.sharing.parts) =
                    fuzz::parse_part(text);
              });
    add_scenario_flags();
  }

  void add_replay() {
    add_command(Command::replay, "replay", "Run a saved case again");
    add_subject("CASE", "A case file");
    add_time_limit();
    add_share_gpu();
    add_scenario_flags();
  }

  void add_validate() {
    add_command(Command::validate, "validate",
                "Run every scenario and saved case both simulated and for real");
    command_
        ->add_option("CASES", arguments_.paths,
                     "Case files, or folders of them (default: those in --out)")
        ->type_name("");
    add_value("-n,--ranks", "4|1-8|2,4,8", "The rank counts for the scenarios (default 2 and 4)",
              [this](Text text) { arguments_.rank_range = fuzz::parse_rank_range(text); });
    add_value("--random", "N", "Add N generated legal programs", [this](Text text) {
      arguments_.random_programs = parse_count("--random", text, 0, 1000000);
    });
    command_->add_flag("--fixed", arguments_.fixed, "Leave out the faulty twins");
    add_share_gpu();
    add_fiber_flags();
  }

  void add_exec() {
    add_command(Command::exec, "exec", "Run an unmodified NCCL program on virtual GPUs");
    command_->add_option("PROGRAM", arguments_.program, "After --, the program and its arguments")
        ->required()
        ->type_name("");
    command_->positionals_at_end();
    add_value("-n,--ranks", "N", "How many virtual GPUs (default 2)",
              [this](Text text) { arguments_.ranks = fuzz::parse_ranks(text); });
    command_->add_flag("--procs", arguments_.process_per_rank,
                       "Start it once for each rank, with torchrun's variables");
    add_time_limit();
    add_common_flags();
  }

  void add_scenario_flags() {
    command_->add_flag("--fixed", arguments_.fixed, "Use the scenario's corrected twin");
    const auto set = [this](const std::vector<std::string>& settings) {
      for (Text text : settings) {
        const auto [key, value] = fuzz::parse_setting(text);
        options().parameters[key] = value;
      }
    };
    command_
        ->add_option_function<std::vector<std::string>>("--set", set,
                                                        "Change a parameter of the scenario")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    add_fiber_flags();
  }

  void add_fiber_flags() {
    add_value("--stack-kib", "N", "Each rank's stack (default 8192, down to 256 for many ranks)",
              [this](Text text) {
                options().stack_bytes = parse_count("--stack-kib", text, 64, 1 << 20) << 10;
              });
    command_->add_flag_callback(
        "--no-fork", [this] { arguments_.fork = false; },
        "Run in this process, for a debugger; a crash then ends it");
    add_common_flags();
  }

  void add_time_limit() {
    add_value("--time", "S", "End a run that is still going after this many seconds, as undecided",
              [this](Text text) { options().time_s = fuzz::parse_seconds("--time", text); });
  }

  void add_share_gpu() {
    command_->add_flag("--share-gpu", arguments_.share_gpu,
                       "Put two ranks on each GPU (experimental)");
  }

  void add_common_flags() {
    add_value("--backend", "sim|gloo|nccl",
              "For run, replay and validate: also use a real library (default sim)",
              [this](Text text) { arguments_.backend = fuzz::parse_backend(text); });
    add_value("--seed", "N",
              "Decides the schedule, the ranks' generators and the cases (default 0)",
              [this](Text text) { arguments_.seed = parse_count("--seed", text, 0, UINT64_MAX); });
    add_value("--rules", "nccl|gloo", "Whose contract and arithmetic apply (default nccl)",
              [this](Text text) { arguments_.rules = fuzz::parse_rules(text); });
    command_->add_flag("--strict", options().strict, "Count warnings as errors");
    command_->add_option("--allow", options().allow, "Make such findings notices; may be repeated")
        ->type_name("KIND[@FILE[:LINE]]")
        ->allow_extra_args(false);
    add_value("--timeout", "S", "Seconds without a call that make a stall or a hang (default 60)",
              [this](Text text) { options().timeout_s = fuzz::parse_seconds("--timeout", text); });
    add_value("--out", "DIR",
              "Where cases are kept, and a launcher's processes meet (default .ranksim)",
              [this](Text text) { options().out = parse_path("--out", text); });
    add_value("--json", "FILE", "Also write the report as JSON",
              [this](Text text) { arguments_.json_file = parse_path("--json", text); });
    add_value("--junit", "FILE", "Also write the report as JUnit XML",
              [this](Text text) { arguments_.junit_file = parse_path("--junit", text); });
    add_value("--html", "FILE", "Also write the report as a page, with a picture of the calls",
              [this](Text text) { arguments_.html_file = parse_path("--html", text); });
  }

  CLI::App app_;
  CLI::App* command_ = nullptr;
  Arguments arguments_;
};

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  if (argc < 1) throw InputError("the command line lacks even the program's name");
  return Parser(std::filesystem::path(argv[0]).filename()).parse(argc, argv);
}

}  // namespace ranksim::cli
