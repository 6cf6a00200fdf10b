#include "sim/scenario/evaluate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "sim/model/rank_text.hpp"
#include "sim/model/sides.hpp"
#include "sim/scenario/compare.hpp"
#include "sim/scenario/spread.hpp"

namespace ranksim::scenario {
namespace {

constexpr int kShuffles = 4;
constexpr std::size_t kMostRotations = 32;

constexpr std::uint64_t kJitteredRuns = 16;
constexpr std::uint64_t kReseededRuns = 32;

bool has_error(const Outcome& outcome) {
  return std::any_of(outcome.findings.begin(), outcome.findings.end(),
                     [](const Finding& finding) { return finding.severity == Severity::error; });
}

bool raised(const Outcome& outcome) {
  return outcome.findings.front().kind == FindingKind::rank_error;
}

// One batch, which has the declared columns even when there are no rows.
std::vector<Batch> whole_dataset(const detail::ScenarioSpec& spec, std::span<const Batch> batches) {
  if (!batches.empty()) return {concatenate(batches)};
  std::vector<Column> columns(spec.columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) columns[i].name = spec.columns[i].first;
  return {Batch(std::move(columns))};
}

class Evaluation {
 public:
  Evaluation(const detail::ScenarioSpec& spec, const Case& input, const Settings& settings,
             Host host)
      : spec_(spec), input_(input), settings_(settings), host_(host) {}

  Outcome run() {
    Trial trial = run_ranks(input_.seed);
    if (spec_.result_on != ResultOn::none) {
      Trial reference = run_reference(input_.batches, {.rng_seed = input_.seed});
      // Code that needs a peer fails on one rank whatever the data, which excuses no other fault.
      if (has_error(reference.outcome) &&
          (raised(reference.outcome) || !has_error(trial.outcome))) {
        return discard(reference.outcome);
      }
      if (!has_error(trial.outcome)) compare(trial, reference, true);
    }
    settle_verdict(trial.outcome, settings_.strict);
    return std::move(trial.outcome);
  }

  std::optional<Finding> judge(std::vector<Result> results) {
    const Trial reference = run_reference(input_.batches, {.rng_seed = input_.seed});
    if (has_error(reference.outcome)) return {};
    Trial trial;
    trial.last_calls.resize(results.size());
    trial.outcome.results = std::move(results);
    compare(trial, reference, false);
    if (trial.outcome.findings.empty()) return {};
    return trial.outcome.findings.front();
  }

 private:
  [[nodiscard]] Trial run_ranks(std::uint64_t rng_seed) const {
    const Plan plan{input_.ranks(), input_.seed, rng_seed, input_.sum_order};
    return host_(plan, settings_, body_for(spec_, input_));
  }

  [[nodiscard]] Trial run_reference(std::span<const Batch> batches, const Plan& plan) const {
    const std::vector<Batch> whole =
        spec_.shards_itself ? whole_dataset(spec_, batches) : std::vector<Batch>();
    const Shard shard(spec_.shards_itself ? whole : batches, input_.parameters);
    return host_(plan, settings_, [this, &shard](Comm& comm) { return spec_.body(comm, shard); });
  }

  static Outcome discard(const Outcome& reference) {
    Outcome outcome;
    outcome.verdict = Verdict::undecided;
    const Finding& cause = reference.findings.front();
    const auto& stack = cause.sides.front().stack;
    outcome.reason = fmt::format(
        "the case also fails on one rank, so there is nothing to compare with: {}{}", cause.message,
        stack.empty() ? "" : fmt::format(" ({}:{})", stack.front().file, stack.front().line));
    if (!raised(reference))
      outcome.reason += "; if it needs several ranks, give it result_on(ResultOn::none)";
    return outcome;
  }

  [[nodiscard]] std::span<const Result> held_results(const Trial& trial) const {
    const std::span<const Result> all = trial.outcome.results;
    return spec_.result_on == ResultOn::root ? all.first(1) : all;
  }

  // Chance can excuse only results that can be drawn again.
  void compare(Trial& trial, const Trial& reference, bool repeatable) {
    const Result& expected = reference.outcome.results.front();
    // Jitter covers the rounding of whatever the reference reduces too.
    const double unmatched =
        trial.coarsest_epsilon > reference.coarsest_epsilon ? trial.coarsest_epsilon : 0;
    tolerance_ = spec_.tolerance.value_or(
        default_tolerance(std::max(unmatched, coarsest_epsilon(expected)), input_.ranks()));
    const std::span<const Result> results = held_results(trial);
    const auto differs_from = [&](const Result& other) {
      return [&](const Result& result) {
        return find_difference(result, other, tolerance_).has_value();
      };
    };
    if (std::none_of(results.begin(), results.end(), differs_from(expected))) return;

    const bool peers_agree = std::none_of(results.begin(), results.end(), differs_from(results[0]));
    Spread references{expected};
    add_reordered_references(references);
    if (peers_agree && lists_rows(references, tolerance_)) {
      if (is_permutation(results[0], expected, tolerance_)) return;
    } else if (peers_agree) {
      if (!spec_.tolerance && reference.coarsest_epsilon > 0) add_jittered_references(references);
      if (lies_within(results[0], references, tolerance_)) return;
    }
    if (repeatable && (trial.used_rng || reference.used_rng) && chance_explains(results)) return;
    trial.outcome.findings.insert(trial.outcome.findings.begin(), describe(trial, expected));
  }

  void add_reference(Spread& spread, std::span<const Batch> batches, const Plan& plan) const {
    Trial trial = run_reference(batches, plan);
    if (!has_error(trial.outcome)) spread.push_back(std::move(trial.outcome.results.front()));
  }

  void add_jittered_references(Spread& spread) const {
    const auto rows = static_cast<double>(Shard(input_.batches, input_.parameters).rows());
    for (std::uint64_t run = 0; run < kJitteredRuns; ++run) {
      const model::Jitter jitter{run, rows, static_cast<double>(input_.ranks())};
      add_reference(spread, input_.batches, {.rng_seed = input_.seed, .jitter = jitter});
    }
  }

  // Step by step across the ranks, backwards, rotated so that other batches come first and last,
  // and shuffled.
  void add_reordered_references(Spread& spread) const {
    if (input_.batches.size() < 2) return;
    std::vector<Batch> batches;
    for (std::size_t step = 0; batches.size() < input_.batches.size(); ++step) {
      for (int rank = 0; rank < input_.ranks(); ++rank) {
        if (step < input_.shard(rank).size()) batches.push_back(input_.shard(rank)[step]);
      }
    }
    add_reference(spread, batches, {.rng_seed = input_.seed});
    batches.assign(input_.batches.rbegin(), input_.batches.rend());
    add_reference(spread, batches, {.rng_seed = input_.seed});
    batches = input_.batches;
    for (std::size_t turn = 1; turn < std::min(batches.size(), kMostRotations); ++turn) {
      std::rotate(batches.begin(), batches.begin() + 1, batches.end());
      add_reference(spread, batches, {.rng_seed = input_.seed});
    }
    Rng rng;
    for (int shuffle = 0; shuffle < (batches.size() > 2 ? kShuffles : 0); ++shuffle) {
      for (std::size_t i = batches.size(); i > 1; --i)
        std::swap(batches[i - 1], batches[rng.below(i)]);
      add_reference(spread, batches, {.rng_seed = input_.seed});
    }
  }

  // For code that draws random numbers, both sides are run under many seeds.
  [[nodiscard]] bool chance_explains(std::span<const Result> results) const {
    Spread references;
    std::vector<Spread> by_rank(results.size());
    for (std::uint64_t run = 0; run < kReseededRuns; ++run) {
      const std::uint64_t seed = detail::derive_seed(input_.seed, run);
      add_reference(references, input_.batches, {.rng_seed = seed});
      Trial trial = run_ranks(seed);
      if (has_error(trial.outcome)) continue;
      for (std::size_t rank = 0; rank < results.size(); ++rank) {
        by_rank[rank].push_back(std::move(trial.outcome.results[rank]));
      }
    }
    return std::all_of(by_rank.begin(), by_rank.end(), [&](const Spread& runs) {
      return could_be_alike(runs, references, tolerance_);
    });
  }

  [[nodiscard]] Finding describe(const Trial& trial, const Result& expected) const {
    const std::span<const Result> results = held_results(trial);
    std::optional<std::string> path;
    for (const Result& result : results) {
      if (!path) path = find_difference(result, expected, tolerance_);
    }
    const auto text_of = [&](const Result& result) {
      const std::optional<Scalar> value = value_at(result, path.value_or(""));
      return value ? to_string(*value) : "nothing";
    };

    Finding finding{.kind = FindingKind::wrong_result, .message = {}, .sides = {}, .notes = {}};
    std::vector<int> wrong;
    std::map<std::pair<std::string, std::string>, std::size_t> side_index;
    for (std::size_t rank = 0; rank < results.size(); ++rank) {
      const bool right = !find_difference(results[rank], expected, tolerance_);
      if (!right) wrong.push_back(static_cast<int>(rank));
      const std::string note =
          fmt::format("returned {}{}", text_of(results[rank]), right ? ", rightly" : "");
      const Site& site = trial.last_calls[rank].line != 0 ? trial.last_calls[rank] : spec_.site;
      const auto [entry, is_new] =
          side_index.try_emplace({note, model::location_of(site)}, finding.sides.size());
      if (is_new) {
        Side& side = finding.sides.emplace_back();
        side.note = note;
        side.stack = {model::frame_of(site)};
      }
      finding.sides[entry->second].ranks.push_back(static_cast<int>(rank));
    }
    finding.message = fmt::format("wrong result{} on {}: one rank with all the data gets {}",
                                  path.value_or(""), model::name_ranks(wrong), text_of(expected));
    finding.notes = {"A real job would report this number with no sign of trouble.",
                     wrong.size() < results.size()
                         ? "Every rank that returns the result needs the reduced value."
                         : "Reduce sums and counts, with each row counted once, and divide last."};
    const auto held = value_at(results[static_cast<std::size_t>(wrong.front())], path.value_or(""));
    const auto right = value_at(expected, path.value_or(""));
    if (held && right && is_close(*held, *right, {.relative = 1e-3})) {
      finding.notes.emplace_back(
          "The gap is small: if it is only rounding, set the scenario's tolerance().");
    }
    const auto& warnings = trial.outcome.findings;
    if (!warnings.empty()) finding.notes[1] = "The warning below is the likely cause.";
    return finding;
  }

  const detail::ScenarioSpec& spec_;
  const Case& input_;
  const Settings& settings_;
  Host host_;
  detail::Tolerance tolerance_;
};

}  // namespace

Outcome evaluate(const detail::ScenarioSpec& spec, const Case& input, const Settings& settings,
                 Host host) {
  return Evaluation(spec, input, settings, host).run();
}

std::optional<Finding> judge_results(const detail::ScenarioSpec& spec, const Case& input,
                                     const Settings& settings, Host host,
                                     std::vector<Result> results) {
  return Evaluation(spec, input, settings, host).judge(std::move(results));
}

detail::RankBody body_for(const detail::ScenarioSpec& spec, const Case& input) {
  if (spec.shards_itself) {
    return [&spec, &input, whole = whole_dataset(spec, input.batches)](Comm& comm) {
      return spec.body(comm, Shard(whole, input.parameters));
    };
  }
  return [&spec, &input](Comm& comm) {
    return spec.body(comm, Shard(input.shard(comm.rank()), input.parameters));
  };
}

void describe_run(Outcome& outcome, const detail::ScenarioSpec& spec, const Case& input,
                  const Settings& settings) {
  outcome.scenario = spec.name;
  outcome.fixed_twin = spec.is_fixed_twin;
  outcome.rules = settings.rules;
  outcome.seed = input.seed;
  outcome.ranks = input.ranks();
  outcome.shards = input.layout();
}

}  // namespace ranksim::scenario
