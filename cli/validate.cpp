#include "cli/validate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <map>

#include "fuzz/programs/program.hpp"
#include "ranksim/error.hpp"
#include "real/side_by_side.hpp"
#include "sim/api/backend.hpp"
#include "sim/api/registry.hpp"
#include "sim/cases/case_file.hpp"
#include "sim/cases/example.hpp"
#include "sim/os/files.hpp"
#include "sim/report/publish.hpp"

namespace ranksim::cli {
namespace {

using report::ValidationRow;

// Few enough that their communicators fit on a GPU, and enough to share the cost of connecting.
constexpr std::uint64_t kProgramsInRun = 10;

// A faulty twin is expected to hang, and no verdict rests on that. It gets this many times what
// its control took, and not the whole timeout.
constexpr double kControlTimes = 5;
constexpr double kLeastPatienceS = 1;

struct Item {
  std::string name;
  std::optional<Scenario> scenario{};
  cases::Case input{};
  std::string case_file{};
  std::string skipped_because{};
};

Item saved_item(const std::filesystem::path& path, const std::vector<Scenario>& known) {
  Item item{.name = path.filename().string(), .case_file = path.string()};
  try {
    const cases::CaseFile saved = cases::read_case_file(path);
    const auto found = std::find_if(known.begin(), known.end(), [&](const Scenario& each) {
      return each.name() == saved.scenario;
    });
    if (found == known.end()) {
      item.skipped_because = fmt::format("this program has no scenario '{}'", saved.scenario);
    } else {
      item.scenario = *found;
      item.input = cases::fit_case(saved, detail::Access::spec(*found));
    }
  } catch (const cases::OtherKindOfFile& other) {
    item.skipped_because = other.what();
  }
  return item;
}

// Read before anything runs, so that a broken file costs no GPU time.
std::vector<Item> saved_items(const Arguments& arguments, const std::vector<Scenario>& known) {
  std::vector<Item> items;
  const auto add_folder = [&](const std::string& folder) {
    for (const auto& path : os::list_json_files(folder)) items.push_back(saved_item(path, known));
  };
  if (arguments.words.empty()) add_folder(arguments.out);
  for (const std::string& path : arguments.words) {
    std::filesystem::is_directory(path) ? add_folder(path)
                                        : items.push_back(saved_item(path, known));
  }
  return items;
}

Item program_item(const Arguments& arguments, std::uint64_t first, int ranks) {
  const std::uint64_t end = std::min(first + kProgramsInRun, arguments.random_programs);
  // Less what would be skipped: raw Gloo lacks reduce_scatter, and most GPUs cannot reduce fp8.
  const bool on_gloo = arguments.backend == Rules::gloo;
  const auto body = [=, seed = arguments.seed](Comm& comm, const Shard& /*shard*/) {
    constexpr std::array kBoth{Rules::nccl, Rules::gloo};
    std::map<std::uint64_t, std::vector<Tensor>> outputs;
    for (std::uint64_t n = first; n < end; ++n) {
      const fuzz::ProgramLimits limits{std::span(kBoth).first(on_gloo ? 2 : 1), !on_gloo, false};
      outputs[n] = fuzz::run_program(
          comm, fuzz::generate_program(detail::derive_seed(seed, n), comm.size(), limits));
    }
    return outputs;
  };
  Item item{.name = fmt::format("programs {}-{}", first, end - 1)};
  item.scenario = Scenario(item.name, body).result_on(ResultOn::none);
  item.input = cases::example_case(detail::Access::spec(*item.scenario),
                                   {.ranks = ranks, .seed = arguments.seed});
  return item;
}

class Validation {
 public:
  Validation(const Arguments& arguments, real::Launcher& launcher)
      : arguments_(arguments), launcher_(launcher), settings_(options::settings_of(arguments)) {}

  void run(const std::vector<Item>& items) {
    for (const Item& item : items) name_width_ = std::max(name_width_, item.name.size());
    say(report::validation_heading(name_width_));
    for (const Item& item : items) run(item);
  }

  [[nodiscard]] const std::vector<ValidationRow>& rows() const { return rows_; }

 private:
  void say(const std::string& line) const {
    if (!launcher_.speaks()) return;
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  void add(ValidationRow row) {
    row.outcome.results = {};
    say(report::validation_line(rows_.emplace_back(std::move(row)), name_width_));
  }

  void run(const Item& item) {
    if (!item.scenario) {
      ValidationRow row{item.name, judge::undecided(item.skipped_because)};
      row.outcome.case_file = item.case_file;
      real::add_skipped_run(row.outcome, settings_.rules, item.skipped_because);
      return add(std::move(row));
    }
    double control_s = settings_.timeout_s;
    if (detail::Access::spec(*item.scenario).fixed_body) {
      control_s = run(item, item.scenario->fixed_twin(), control_s);
      if (arguments_.fixed) return;
    }
    run(item, *item.scenario, std::max(kControlTimes * control_s, kLeastPatienceS));
  }

  double run(const Item& item, const Scenario& twin, double patience_if_faulty_s) {
    const fiber::Runner runner{twin, settings_, arguments_.forks};
    ValidationRow row{item.name, runner.run(item.input)};
    row.outcome.case_file = item.case_file;
    const bool faulty = row.outcome.verdict == Verdict::finding;
    const double patience_s =
        faulty ? std::min(patience_if_faulty_s, settings_.timeout_s) : settings_.timeout_s;
    const double seconds =
        real::add_real_run(row.outcome, runner, item.input, launcher_, patience_s);
    add(std::move(row));
    return seconds;
  }

  const Arguments& arguments_;
  real::Launcher& launcher_;
  options::Settings settings_;
  std::size_t name_width_ = 4;
  std::vector<ValidationRow> rows_;
};

std::vector<int> rank_counts(const Arguments& arguments, const real::Launcher& launcher) {
  if (!arguments.has("ranks"))
    return launcher.fixed_size() ? std::vector{*launcher.fixed_size()} : std::vector{2, 4};
  options::check_process_ranks(arguments.ranks.most);
  return arguments.rank_counts();
}

}  // namespace

real::LaunchOptions launch_options(const Arguments& arguments) {
  return {.backend = arguments.backend.value(),
          .share_gpu = arguments.share_gpu,
          .quiet = arguments.command == Command::validate,
          .timeout_s = arguments.timeout_s,
          .folder = arguments.out};
}

int validate_command(const Arguments& arguments) {
  if (!arguments.backend) throw InputError("validate needs --backend gloo or --backend nccl");
  const Rules backend = *arguments.backend;
  const std::vector<Scenario> known = api::registered_scenarios();
  std::vector<Item> saved = saved_items(arguments, known);
  std::optional<real::Launcher> launcher;
  try {
    launcher.emplace(launch_options(arguments));
  } catch (const real::Unavailable& missing) {
    return report::publish(report::ValidationReport{backend, {}, missing.what()}, arguments);
  }

  std::vector<Item> items;
  std::vector<int> counts = rank_counts(arguments, *launcher);
  for (const Scenario& each : known) {
    for (const int ranks : counts) {
      items.push_back({each.name(), each,
                       cases::example_case(detail::Access::spec(each),
                                           {.ranks = ranks, .seed = arguments.seed})});
    }
  }
  std::move(saved.begin(), saved.end(), std::back_inserter(items));
  while (counts.size() > 1 && launcher->obstacle_to(counts.back())) counts.pop_back();
  for (std::uint64_t first = 0; first < arguments.random_programs; first += kProgramsInRun) {
    items.push_back(program_item(arguments, first, counts[first / kProgramsInRun % counts.size()]));
  }

  Validation validation(arguments, *launcher);
  validation.run(items);
  const report::ValidationReport report{backend, validation.rows(), {}};
  const int exit_code = launcher->speaks() ? report::publish(report, arguments)
                                           : report::exit_code_of(report.verdict());
  launcher->finish();
  return exit_code;
}

}  // namespace ranksim::cli
