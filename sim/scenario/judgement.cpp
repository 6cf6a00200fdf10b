#include "sim/scenario/judgement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "sim/model/caller.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/scenario/compare.hpp"
#include "sim/scenario/spread.hpp"

namespace ranksim::scenario {
namespace {

constexpr int kShuffles = 4;
constexpr std::size_t kMostRotations = 32;

constexpr std::uint64_t kJitteredRuns = 16;
constexpr std::uint64_t kReseededRuns = 32;

constexpr double kSmallGap = 1e-3;  // relative

constexpr const char* kOrderNotice =
    "the result depends on the order of the batches, so it was only checked to lie within the "
    "range that other orders give on one rank";

bool has_error(const Outcome& outcome) {
  return std::any_of(outcome.findings.begin(), outcome.findings.end(),
                     [](const Finding& finding) { return finding.severity == Severity::error; });
}

bool raised(const Outcome& outcome) {
  return outcome.findings.front().kind == FindingKind::rank_error;
}

std::vector<Finding> findings_of_reference(const Trial& reference) {
  std::vector<Finding> findings = reference.outcome.findings;
  findings.front().notes = {kReferenceNote};
  return findings;
}

class Evaluation {
 public:
  Evaluation(Trials& trials, const Standard& standard) : trials_(trials), standard_(standard) {}

  Outcome run() {
    Trial trial = trials_.run_ranks(standard_.seed);
    if (standard_.result_on != ResultOn::none) {
      Trial reference = trials_.run_reference({}, {.rng_seed = standard_.seed});
      if (reference.failed_assertion) {
        if (!has_error(trial.outcome)) trial.outcome.findings = findings_of_reference(reference);
        settle_verdict(trial.outcome, standard_.strict);
        return std::move(trial.outcome);
      }
      // Code that needs a peer fails on one rank whatever the data, which excuses no other fault.
      if (has_error(reference.outcome) &&
          (raised(reference.outcome) || !has_error(trial.outcome))) {
        return discard(reference.outcome);
      }
      if (!has_error(trial.outcome)) compare(trial, reference, true);
    }
    settle_verdict(trial.outcome, standard_.strict);
    return std::move(trial.outcome);
  }

  std::optional<Finding> judge(std::vector<Result> results) {
    const Trial reference = trials_.run_reference({}, {.rng_seed = standard_.seed});
    if (has_error(reference.outcome)) return {};
    Trial trial;
    trial.outcome.results = std::move(results);
    compare(trial, reference, false);
    if (trial.outcome.findings.empty()) return {};
    return trial.outcome.findings.front();
  }

 private:
  [[nodiscard]] Outcome discard(const Outcome& reference) const {
    Outcome outcome;
    outcome.verdict = Verdict::undecided;
    const Finding& cause = reference.findings.front();
    const Frame* const place =
        cause.sides.empty() ? nullptr : model::own_frame(cause.sides.front().stack);
    outcome.reason = fmt::format(
        "the case also fails on one rank, so there is nothing to compare with: {}{}", cause.message,
        place == nullptr ? "" : fmt::format(" ({}:{})", place->file, place->line));
    if (!raised(reference))
      outcome.reason +=
          fmt::format("; if it needs several ranks, {}", standard_.how_to_skip_comparison);
    return outcome;
  }

  [[nodiscard]] std::span<const Result> held_results(const Trial& trial) const {
    const std::span<const Result> all = trial.outcome.results;
    return standard_.result_on == ResultOn::root ? all.first(1) : all;
  }

  // Chance can excuse only results that can be drawn again.
  void compare(Trial& trial, const Trial& reference, bool repeatable) {
    const Result& expected = reference.outcome.results.front();
    // Jitter covers the rounding of whatever the reference reduces too.
    const double unmatched =
        trial.coarsest_epsilon > reference.coarsest_epsilon ? trial.coarsest_epsilon : 0;
    tolerance_ = standard_.tolerance.value_or(
        default_tolerance(std::max(unmatched, coarsest_epsilon(expected)),
                          static_cast<int>(trial.outcome.results.size())));
    if (!standard_.tolerance && standard_.largest_float > 0)
      tolerance_.absolute *= std::min(standard_.largest_float, 1.0);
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
    const auto on_every_rank = [&](auto fits) {
      return std::all_of(results.begin(), results.end(), fits);
    };
    if (lists_rows(references, tolerance_)) {
      if (on_every_rank(
              [&](const Result& own) { return has_same_rows(own, references, tolerance_); }))
        return;
    } else {
      // Rounding may differ from rank to rank. The order of the batches excuses only what all have.
      if (!peers_agree) references = {expected};
      const bool rounds = !standard_.tolerance && reference.coarsest_epsilon > 0;
      const Spread rounded = rounds ? jittered_references(expected) : Spread{expected};
      references.insert(references.end(), rounded.begin(), rounded.end());
      if (on_every_rank(
              [&](const Result& own) { return lies_within(own, references, tolerance_); })) {
        const detail::Tolerance loose{std::max(tolerance_.relative, kSmallGap),
                                      tolerance_.absolute};
        if (!lies_within(results[0], rounded, loose))
          trial.outcome.notices.emplace_back(kOrderNotice);
        return;
      }
    }
    if (repeatable && (trial.used_rng || reference.used_rng) && chance_explains(results)) return;
    trial.outcome.findings.insert(trial.outcome.findings.begin(), describe(trial, expected));
  }

  void add_reference(Spread& spread, std::span<const std::size_t> order, const Plan& plan) const {
    Trial trial = trials_.run_reference(order, plan);
    if (!has_error(trial.outcome)) spread.push_back(std::move(trial.outcome.results.front()));
  }

  [[nodiscard]] Spread jittered_references(const Result& expected) const {
    const auto layout = trials_.layout();
    double rows = 0;
    for (const auto& sizes : layout)
      rows = std::accumulate(sizes.begin(), sizes.end(), rows, [](double sum, std::size_t size) {
        return sum + static_cast<double>(size);
      });
    Spread spread{expected};
    for (std::uint64_t run = 0; run < kJitteredRuns; ++run) {
      const model::Jitter jitter{run, rows, static_cast<double>(layout.size())};
      add_reference(spread, {}, {.rng_seed = standard_.seed, .jitter = jitter});
    }
    return standard_.jitter_margin == 0 ? spread : widened(spread, standard_.jitter_margin);
  }

  // Step by step across the ranks, backwards, rotated so that other batches come first and last,
  // and shuffled.
  void add_reordered_references(Spread& spread) const {
    std::vector<std::size_t> steps;  // each batch's place within its shard
    for (const auto& sizes : trials_.layout()) {
      for (std::size_t step = 0; step < sizes.size(); ++step) steps.push_back(step);
    }
    if (steps.size() < 2) return;
    std::vector<std::size_t> plain(steps.size());
    std::iota(plain.begin(), plain.end(), 0);
    std::set<std::vector<std::size_t>> orders;
    std::vector<std::size_t> order = plain;
    std::stable_sort(order.begin(), order.end(),
                     [&](std::size_t a, std::size_t b) { return steps[a] < steps[b]; });
    orders.insert(order);
    orders.emplace(plain.rbegin(), plain.rend());
    order = plain;
    for (std::size_t turn = 1; turn < std::min(order.size(), kMostRotations); ++turn) {
      std::rotate(order.begin(), order.begin() + 1, order.end());
      orders.insert(order);
    }
    Rng rng;
    for (int shuffle = 0; shuffle < kShuffles; ++shuffle) {
      for (std::size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[rng.below(i)]);
      orders.insert(order);
    }
    orders.erase(plain);
    for (const auto& other : orders) add_reference(spread, other, {.rng_seed = standard_.seed});
  }

  // For code that draws random numbers, both sides are run under many seeds.
  [[nodiscard]] bool chance_explains(std::span<const Result> results) const {
    Spread references;
    std::vector<Spread> by_rank(results.size());
    for (std::uint64_t run = 0; run < kReseededRuns; ++run) {
      const std::uint64_t seed = detail::derive_seed(standard_.seed, run);
      add_reference(references, {}, {.rng_seed = seed});
      Trial trial = trials_.run_ranks(seed);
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
      return value ? trials_.text_of(*value) : "nothing";
    };

    Finding finding{.kind = FindingKind::wrong_result, .message = {}, .sides = {}, .notes = {}};
    std::vector<int> wrong;
    std::map<std::pair<std::string, std::string>, std::size_t> side_index;
    for (std::size_t rank = 0; rank < results.size(); ++rank) {
      const bool right = !find_difference(results[rank], expected, tolerance_);
      if (!right) wrong.push_back(static_cast<int>(rank));
      const std::string note =
          fmt::format("returned {}{}", text_of(results[rank]), right ? ", rightly" : "");
      const std::vector<Frame> stack = trials_.last_place(trial, rank);
      const Frame place = stack.empty() ? Frame() : *model::own_frame(stack);
      const auto [entry, is_new] = side_index.try_emplace(
          {note, fmt::format("{}:{}", place.file, place.line)}, finding.sides.size());
      if (is_new) {
        Side& side = finding.sides.emplace_back();
        side.note = note;
        side.stack = stack;
      }
      finding.sides[entry->second].ranks.push_back(static_cast<int>(rank));
    }
    finding.message = fmt::format("wrong result{} on {}: one rank with all the data gets {}",
                                  path.value_or(""), model::name_ranks(wrong), text_of(expected));
    finding.notes = {"A real job would report this number with no sign of trouble.",
                     wrong.size() < results.size()
                         ? "Every rank that returns the result needs the reduced value."
                         : "Count each row once, and reduce what adds up across ranks: for a mean, "
                           "the sum and the count."};
    if (wrong.size() + 1 == results.size() && wrong.front() != 0) {
      finding.notes[1] +=
          fmt::format(" If rank 0 alone should hold it, {}.", standard_.how_to_compare_root);
    }
    finding.notes.emplace_back("Each rank is shown at its last call; the cause may lie before it.");
    const auto held = value_at(results[static_cast<std::size_t>(wrong.front())], path.value_or(""));
    const auto right = value_at(expected, path.value_or(""));
    if (held && right && is_close(*held, *right, {.relative = kSmallGap})) {
      finding.notes.push_back(fmt::format("The gap is small: if it is only rounding, {}.",
                                          standard_.how_to_set_tolerance));
    }
    const auto& warnings = trial.outcome.findings;
    if (!warnings.empty()) finding.notes[1] = "The warning below is the likely cause.";
    return finding;
  }

  Trials& trials_;
  const Standard& standard_;
  detail::Tolerance tolerance_;
};

}  // namespace

Outcome judge(Trials& trials, const Standard& standard) {
  return Evaluation(trials, standard).run();
}

std::optional<Finding> judge(Trials& trials, const Standard& standard,
                             std::vector<Result> results) {
  return Evaluation(trials, standard).judge(std::move(results));
}

}  // namespace ranksim::scenario
