#include "sim/options/flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "ranksim/error.hpp"
#include "sim/options/limits.hpp"
#include "sim/options/values.hpp"
#include "sim/os/files.hpp"

namespace ranksim::options {
namespace {

using enum Command;
using enum Flag::Trait;
using Commands = model::SetOf<Command>;

constexpr Commands kScenarioCommands{run, fuzz, replay};
constexpr Commands kOneRun{run, replay, exec, script_run, script_compare, script_replay};
constexpr Commands kRepeatedScripts{script_compare, script_fuzz, script_replay};
constexpr Commands kScripts = kRepeatedScripts | Commands{script_run};
constexpr Commands kSearches{fuzz, script_fuzz};
constexpr Commands kOnFibers = kScenarioCommands | Commands{validate};
constexpr Commands kCommandLines = kOnFibers | kOneRun | kSearches;
constexpr Commands kRuns = kCommandLines | Commands{keywords, suite};
constexpr Commands kAll = kRuns | Commands{libfuzzer};
constexpr Commands kJudges = kAll | Commands{diagnose};
constexpr Commands kReports = kCommandLines | Commands{diagnose};

void take_rank_count(Options& to, const Value& value) { to.ranks = value.ranks(); }
void take_rank_range(Options& to, const Value& value) { to.ranks = value.rank_range(); }
void take_cases(Options& to, const Value& value) { to.cases = value.count(1, INT64_MAX); }
void take_time(Options& to, const Value& value) { to.time_s = value.seconds(); }
void take_gpus(Options& to, const Value& value) { to.gpus = value.count(0, kMostGpus); }
void take_fixed(Options& to, const Value& /*value*/) { to.fixed = true; }

// Every flag of every command. One that means another thing in another command has a row for each.
// clang-format off
constexpr Flag kFlags[]{
    {"ranks", "N", {run}, "Repeat or cut the scenario's example to N ranks", take_rank_count, {}, "-n"},
    {"ranks", "N", {exec}, "How many virtual GPUs (default 2)", take_rank_count, {}, "-n"},
    {"ranks", "N", {diagnose}, "How many ranks the job had, where its logs do not say", take_rank_count, {}, "-n"},
    {"ranks", "N", {script_run}, "Ranks in all; without it the script runs once and starts its own",
     take_rank_range, {}, "-n"},
    {"ranks", "N", {script_compare}, "The ranks that are compared with one (default 2)",
     take_rank_range, {}, "-n"},
    {"ranks", "4|1-8|2,4,8", {fuzz, libfuzzer}, "The rank counts to try (default 1-8)",
     take_rank_range, {}, "-n"},
    {"ranks", "4|1-8|2,4,8", {script_fuzz, keywords}, "The rank counts to try (default 1-4)",
     take_rank_range, {}, "-n"},
    {"ranks", "4|1-8|2,4,8", {validate}, "The rank counts for the scenarios (default 2 and 4)",
     take_rank_range, {}, "-n"},
    {"shards", "2+3,,0", {run},
     "Each rank's batch sizes: an empty field is no batch, and 0 is an empty batch",
     [](Options& to, const Value& value) { to.shards = value.text; }},
    {"layouts", "any|equal_steps|equal_batches", {fuzz, libfuzzer, keywords},
     "Only the shards that your loader can make (default any)",
     [](Options& to, const Value& value) {
       to.layouts = value.name(Layouts::equal_batches, "any, equal_steps or equal_batches");
     }},
    {"cases", "N", {fuzz}, "How many cases to try (default 10000, or no limit with --time)", take_cases},
    {"cases", "N", {script_fuzz, keywords},
     "How many cases to try (default 100, or no limit with --time)", take_cases},
    {"exhaustive", "", {fuzz, keywords},
     "Also try every cut of a few rows on 1 to 3 ranks, or on --ranks, under every schedule",
     [](Options& to, const Value&) { to.exhaustive = true; }},
    {"rows", "R", {fuzz, keywords}, "The most rows of an exhaustive search (default 4)",
     [](Options& to, const Value& value) { to.rows = value.count(1, kMostExhaustiveRows); }},
    {"time", "S", kSearches | Commands{keywords}, "Stop after this many seconds", take_time},
    {"time", "S", kOneRun, "End a run that is still going after this many seconds, as undecided",
     take_time},
    {"jobs", "N", kSearches, "Run N cases at a time (default 1)",
     [](Options& to, const Value& value) { to.jobs = static_cast<unsigned>(value.count(1, 1024)); },
     {}, "-j"},
    {"part", "I/N", kSearches, "Take the I-th of N parts of the cases, counted from 0 or from 1",
     [](Options& to, const Value& value) { std::tie(to.part, to.parts) = value.part(); }},
    {"random", "N", {validate}, "Add N generated legal programs",
     [](Options& to, const Value& value) { to.random_programs = value.count(0, 1000000); }},
    {"procs", "", {exec}, "Start it once for each rank, with torchrun's variables",
     [](Options& to, const Value&) { to.process_per_rank = true; }},
    {"pdb", "RANK", {script_run, script_replay}, "After a finding, debug this rank",
     [](Options& to, const Value& value) { to.debugged_rank = value.count(0, kMostProcessRanks - 1); }},
    {"gpus", "N", kScripts,
     "Virtual GPUs on each node (default: one for each of its ranks)", take_gpus},
    {"gpus", "N", {suite}, "With --ranksim: how many virtual GPUs the tests see (default 4)",
     take_gpus},
    {"compare", "", {script_fuzz, script_replay}, "Judge each case as the command compare does",
     [](Options& to, const Value&) { to.compares = true; }},
    {"expect", "REGEX", kRepeatedScripts, "Numbers on such lines must be as on one rank; may be repeated",
     [](Options& to, const Value& value) { to.expected.emplace_back(value.text); }, {repeats}},
    {"skip", "REGEX", kRepeatedScripts, "Compare no numbers on such lines; may be repeated",
     [](Options& to, const Value& value) { to.skipped.emplace_back(value.text); }, {repeats}},
    {"in-place", "", kScripts, "Let every run change the real files, with no scratch layer",
     [](Options& to, const Value&) { to.in_place = true; }, {replays}},
    {"device", "cpu|cuda", {keywords}, "Where the ranks' data is (default cpu)",
     [](Options& to, const Value& value) {
       to.on_gpus = os::folded(value.text) == "cuda";
       if (!to.on_gpus && os::folded(value.text) != "cpu") value.refuse("cpu or cuda");
     }},
    {"share-gpu", "", {run, replay, validate}, "Put two ranks on each GPU (experimental)",
     [](Options& to, const Value&) { to.share_gpu = true; }},
    {"fixed", "", kScenarioCommands, "Use the scenario's corrected twin", take_fixed, {replays}},
    {"fixed", "", {validate}, "Leave out the faulty twins", take_fixed},
    {"set", "KEY=VALUE", kScenarioCommands, "Change a parameter of the scenario",
     [](Options& to, const Value& value) {
       const auto [key, number] = value.setting();
       to.parameters[key] = number;
     }, {repeats, replays}},
    {"stack-kib", "N", kOnFibers, "Each rank's stack (default 8192, down to 256 for many ranks)",
     [](Options& to, const Value& value) { to.stack_bytes = value.count(64, 1 << 20) << 10; }, {replays}},
    {"no-fork", "", kOnFibers, "Run in this process, for a debugger; a crash then ends it",
     [](Options& to, const Value&) { to.forks = false; }},
    {"backend", "sim|gloo|nccl", kRuns, "Also run on a real library, where the command can (default sim)",
     [](Options& to, const Value& value) {
       to.backend.reset();
       if (os::folded(value.text) != "sim") to.backend = value.name(Rules::gloo, "sim, gloo or nccl");
     }},
    {"seed", "N", kRuns, "Decides the schedule, the ranks' generators and the cases (default 0)",
     [](Options& to, const Value& value) { to.seed = value.count(0, UINT64_MAX); }},
    {"rules", "nccl|gloo", kAll, "Whose contract and arithmetic apply (default nccl, or a script's own)",
     [](Options& to, const Value& value) { to.rules = value.name(Rules::gloo, "nccl or gloo"); }, {replays}},
    {"strict", "", kJudges, "Count warnings as errors",
     [](Options& to, const Value&) { to.strict = true; }, {replays}},
    {"allow", "KIND[@FILE[:LINE]]", kJudges, "Make such findings notices; may be repeated",
     [](Options& to, const Value& value) {
       static_cast<void>(value.allowance());
       to.allow.emplace_back(value.text);
     }, {repeats, replays}},
    {"timeout", "S", kRuns, "Seconds without a call that make a stall or a hang (default 60)",
     [](Options& to, const Value& value) { to.timeout_s = value.seconds(); }, {replays}},
    {"out", "DIR", kCommandLines, "Where cases are kept, and a launcher's processes meet (default .ranksim)",
     [](Options& to, const Value& value) { to.out = value.path(); }},
    {"out", "DIR", {keywords}, "Where cases are kept (default .ranksim)",
     [](Options& to, const Value& value) { to.out = value.text.empty() ? "." : value.text; }},
    {"out", "DIR", {libfuzzer}, "Where cases are kept, or empty for nowhere",
     [](Options& to, const Value& value) { to.out = value.text; }},
    {"json", "FILE", kReports, "Also write the report as JSON",
     [](Options& to, const Value& value) { to.json_file = value.path(); }},
    {"junit", "FILE", kReports, "Also write the report as JUnit XML",
     [](Options& to, const Value& value) { to.junit_file = value.path(); }},
    {"html", "FILE", kReports, "Also write the report as a page, with a picture of the calls",
     [](Options& to, const Value& value) { to.html_file = value.path(); }},
    {"sarif", "FILE", kReports, "Also write the findings as SARIF, for code review",
     [](Options& to, const Value& value) { to.sarif_file = value.path(); }},
    {"reproduce", "FILE.py", {diagnose}, "Also write a small torchrun script with the same fault",
     [](Options& to, const Value& value) { to.reproducer_file = value.path(); }},
};
// clang-format on

const Flag& flag_named(Command command, std::string_view name) {
  for (const Flag& flag : kFlags) {
    if (flag.commands.has(command) && flag.name == name) return flag;
  }
  std::string known;
  for (const Flag& flag : flags_of(command))
    known +=
        fmt::format(" --{}{}{}", flag.name, *flag.placeholder == '\0' ? "" : "=", flag.placeholder);
  throw InputError(fmt::format("'--{}' is not one of{}", name, known));
}

// Null if the flags go together.
const char* conflict_in(const Options& options) {
  const Command command = options.command;
  if (!options.forks && options.jobs > 1) return "--no-fork leaves no way to run several jobs";
  if (!options.forks && options.time_s && command != fuzz)
    return "--no-fork leaves no way to end a run at --time";
  if (command == exec && (options.backend || options.rules != Rules::nccl))
    return "exec only simulates, under the nccl rules; for a real run, start the program itself";
  if (options.backend && kSearches.has(command))
    return "fuzz only simulates; replay its case with --backend";
  if (options.backend && command == script_compare)
    return "compare only simulates; to see the numbers on a real library, use run --backend";
  if (command == script_fuzz && !options.compares && (options.has("expect") || options.has("skip")))
    return "--expect and --skip are for --compare";
  if (options.backend && options.has("rules") && options.rules != options.backend)
    return "on a real back end, the rules are that back end's; leave out the choice of rules";
  if (options.has("rows") && !options.exhaustive) return "rows are for an exhaustive search";
  if (options.share_gpu && options.backend != Rules::nccl)
    return "--share-gpu is for --backend nccl";
  return nullptr;
}

}  // namespace

bool Options::has(std::string_view flag) const {
  return std::ranges::count(given, flag, &Given::value_type::first) != 0;
}

std::optional<int> Options::rank_count() const {
  return has("ranks") ? std::optional(ranks.most) : std::nullopt;
}

std::vector<int> Options::rank_counts() const {
  std::vector<int> counts(has("ranks") ? ranks.size() : 0);
  for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = ranks.at(i);
  return counts;
}

std::optional<Rules> Options::given_rules() const { return has("rules") ? rules : backend; }

std::string Options::replay_flags() const {
  std::string flags;
  for (const auto& [name, text] : given) {
    const Flag& flag = flag_named(command, name);
    if (flag.traits.has(replays))
      flags += " --" + name + (*flag.placeholder == '\0' ? "" : " " + os::shell_word(text));
  }
  return flags;
}

std::vector<Flag> flags_of(Command command) {
  std::vector<Flag> flags;
  std::ranges::copy_if(kFlags, std::back_inserter(flags),
                       [&](const Flag& flag) { return flag.commands.has(command); });
  return flags;
}

Options read_flags(Command command, Given given) {
  Options options{{}, command, std::move(given)};
  for (const auto& [name, text] : options.given) {
    const Flag& flag = flag_named(command, name);
    const Value value{(command == keywords ? "" : "--") + name, text};
    if (*flag.placeholder == '\0' && !text.empty()) value.refuse("no value");
    flag.take(options, value);
  }
  if (const char* const conflict = conflict_in(options)) throw InputError(conflict);
  if (options.exhaustive && !options.has("ranks")) options.ranks = {1, 3};
  options.compares |= command == script_compare;
  options.rules = options.backend.value_or(options.rules);
  return options;
}

}  // namespace ranksim::options
