#include "sim/judge/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/judge/advice.hpp"
#include "sim/judge/spread.hpp"

namespace ranksim::judge {
namespace {

constexpr std::uint64_t kReseededRuns = 32;

class Comparer {
 public:
  Comparer(Trials& trials, const Standard& standard, const Trial& trial, const Trial& reference,
           bool is_real)
      : trials_(trials),
        standard_(standard),
        trial_(trial),
        reference_(reference),
        results_(standard.held_results(trial)),
        expected_(reference.outcome.results.front()),
        is_real_(is_real),
        leeway_{standard.tolerance.value_or(detail::Tolerance()), !standard.tolerance} {
    if (is_real && !standard.tolerance) {
      leeway_.tolerance =
          tolerance_on_real(coarsest_epsilon(expected_), static_cast<int>(results_.size()));
    }
  }

  Comparison run() {
    if (std::optional<OwnJudgement> own = trials_.own_judgement()) {
      if (own->wrong_ranks.empty()) return {{}, own->grounds, std::move(own->reason)};
      return wrong(std::move(own->wrong_ranks));
    }
    if (are_right()) return {};
    if (!standard_.tolerance) {
      gauge_.emplace(
          RoundingGauge::Side{[&](const Variation& how) { return trials_.run_ranks(how); },
                              results_},
          RoundingGauge::Side{[&](const Variation& how) { return trials_.run_alone(nullptr, how); },
                              reference_.outcome.results},
          gauge_setting(trials_, standard_, trial_, reference_));
      while (gauge_->widen(leeway_)) {
        if (are_right()) return {};
      }
      if (gauge_->is_blind()) {
        return inconclusive(fmt::format(
            "the results differ slightly, and the code fails when it is run with another rounding, "
            "so that could not be measured; {}",
            standard_.wording.set_tolerance));
      }
    }
    return judge_beyond_rounding();
  }

 private:
  template <class Fits>
  [[nodiscard]] bool on_every_rank(Fits fits) const {
    return std::all_of(results_.begin(), results_.end(), fits);
  }

  [[nodiscard]] bool all_match(const Result& other) const {
    return on_every_rank([&](const Result& own) { return !find_difference(own, other, leeway_); });
  }

  // A sampler may deal the batches out in any way, so rows may be listed in any order. Code that
  // shards itself is given them in one.
  bool are_right() {
    if (all_match(expected_)) return true;
    return !standard_.shards_itself && on_every_rank([&](const Result& own) {
      return is_permutation(own, expected_, leeway_);
    }) && lists_rows(reordered(), leeway_) &&
           on_every_rank(
               [&](const Result& own) { return has_same_rows(own, reordered(), leeway_); });
  }

  void add_run(Spread& spread, const cases::Feed* feed, std::uint64_t seed) {
    Trial trial = trials_.run_alone(feed, {.rng_seed = seed});
    if (!has_error(trial.outcome)) spread.push_back(std::move(trial.outcome.results.front()));
  }

  const Spread& reordered() {
    if (!reordered_.empty()) return reordered_;
    reordered_ = {expected_};
    for (const cases::Feed& feed : cases::Feeds(trials_.layout()).in_other_orders())
      add_run(reordered_, &feed, standard_.seed);
    return reordered_;
  }

  Comparison judge_beyond_rounding() {
    const bool draws = trial_.used_rng || reference_.used_rng;
    if (draws && is_real_) return inconclusive("the code draws random numbers");
    if (draws) {
      if (std::optional<Comparison> by_chance = judge_chance()) return std::move(*by_chance);
    }
    if (!varies(reordered(), leeway_) || lists_rows(reordered(), leeway_)) return wrong();

    // Code that seeds its own draws pairs them with other rows on other ranks.
    if (!draws && !(all_match(results_[0]) && lies_within(results_[0], reordered(), leeway_)))
      return wrong();
    return inconclusive(fmt::format(
        "the result depends on the order of the batches, even on one rank, so any value within a "
        "range would pass; look for state that a batch overwrites, or if that is meant, {}",
        standard_.wording.skip_comparison));
  }

  // Both sides are run under many seeds. Nothing if the seed makes no difference.
  std::optional<Comparison> judge_chance() {
    Spread references;
    std::vector<Spread> by_rank(results_.size());
    for (std::uint64_t run = 0; run < kReseededRuns; ++run) {
      const std::uint64_t seed = detail::derive_seed(standard_.seed, run);
      add_run(references, nullptr, seed);
      Trial trial = trials_.run_ranks({.rng_seed = seed});
      for (std::size_t rank = 0; rank < results_.size() && !has_error(trial.outcome); ++rank)
        by_rank[rank].push_back(std::move(trial.outcome.results[rank]));
    }
    references.push_back(expected_);
    for (std::size_t rank = 0; rank < results_.size(); ++rank)
      by_rank[rank].push_back(results_[rank]);
    const auto is_random = [&](const Spread& runs) { return varies(runs, leeway_); };
    if (!is_random(references) && std::none_of(by_rank.begin(), by_rank.end(), is_random))
      return {};
    for (const Spread& runs : by_rank) {
      if (!could_be_alike(runs, references, leeway_)) return wrong();
    }
    return inconclusive(
        fmt::format("the result depends on random draws, so a small error would pass for chance; "
                    "turn them off, as for dropout, or draw for each row from a seed of its own; "
                    "or to check only the calls, {}",
                    standard_.wording.skip_comparison));
  }

  static Comparison inconclusive(std::string reason) {
    return {{}, detail::Grounds::inconclusive, std::move(reason)};
  }

  // Without ranks, those that differ.
  Comparison wrong(std::vector<int> ranks = {}) {
    for (std::size_t rank = 0, given = ranks.size(); rank < results_.size() && given == 0; ++rank) {
      if (find_difference(results_[rank], expected_, leeway_))
        ranks.push_back(static_cast<int>(rank));
    }
    const Result& first = results_[static_cast<std::size_t>(ranks.front())];
    const std::string path = find_difference(first, expected_, leeway_).value_or("");
    return {describe_wrong_results(trials_, standard_,
                                   {trial_, expected_, leeway_, std::move(ranks), path,
                                    gauge_ ? gauge_->magnified_at(path) : std::nullopt})};
  }

  Trials& trials_;
  const Standard& standard_;
  const Trial& trial_;
  const Trial& reference_;
  std::span<const Result> results_;
  const Result& expected_;
  bool is_real_;
  Leeway leeway_;
  std::optional<RoundingGauge> gauge_;
  Spread reordered_;
};

}  // namespace

Comparison compare(Trials& trials, const Standard& standard, const Trial& trial,
                   const Trial& reference, bool is_real) {
  return Comparer(trials, standard, trial, reference, is_real).run();
}

RoundingGauge::Setting gauge_setting(const Trials& trials, const Standard& standard,
                                     const Trial& actual, const Trial& expected) {
  const Finding any_wrong_result{FindingKind::wrong_result, Severity::error, {}, {}, {}};
  return {.rng_seed = standard.seed,
          .rows = cases::Feeds(trials.layout()).rows(),
          .ranks = actual.outcome.results.size(),
          .coarsest_epsilon = std::max(actual.coarsest_epsilon, expected.coarsest_epsilon),
          .data = trials.data_facts(),
          .is_hurried = standard.effort == Standard::Effort::hurried ||
                        is_allowed(standard.allowances, any_wrong_result)};
}

}  // namespace ranksim::judge
