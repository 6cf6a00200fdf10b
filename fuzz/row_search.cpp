#include "fuzz/row_search.hpp"

#include <algorithm>
#include <set>

#include "fuzz/failure.hpp"
#include "fuzz/shrink.hpp"
#include "fuzz/tally.hpp"

namespace ranksim::fuzz {
namespace {

constexpr std::uint64_t kMostRowSeed = 0xffff;

// Cases are judged in batches. A fault mostly shows in the first, and cores idle at each one's end.
constexpr std::uint64_t kFirstRowCases = 8;
constexpr std::uint64_t kRowCasesAtOnce = 100;

// The last case of every so many has all the rows. Small cases come first, as they shrink sooner.
constexpr std::uint64_t kAllRowsEvery = 20;

constexpr std::uint64_t kRowCasesInNarrowerLayouts = 2 * kAllRowsEvery;
constexpr std::uint64_t kFreshRowRuns = 150;
constexpr std::chrono::seconds kShrinkRowsFor(20);

Layout layout_of(const RowCase& input) {
  RowLayout layout;
  for (const auto& shard : input.shards) {
    layout.emplace_back();
    for (const RowBatch& batch : shard) layout.back().push_back(batch.rows);
  }
  return sizes_of(layout);
}

// A metric may refuse to compute before it has had a row. A small dataset may run out of rows.
bool is_usable(const RowCase& input, Layouts layouts) {
  const auto begins_with_rows = [](const std::vector<RowBatch>& shard) {
    return std::any_of(shard.begin(), shard.end(), [](const RowBatch& batch) {
      return !batch.rows.empty() && !batch.second_round;
    });
  };
  return std::any_of(input.shards.begin(), input.shards.end(), begins_with_rows) &&
         fits(layout_of(input), layouts);
}

Traits traits_of(const RowCase& input) {
  std::set<std::uint64_t> presentations;
  bool has_empty_rank = false;
  for (const auto& shard : input.shards) {
    has_empty_rank |= shard.empty();
    for (const RowBatch& batch : shard) presentations.insert(batch.presentation);
  }
  return {static_cast<int>(input.shards.size()), scenario::Feeds(layout_of(input)).rows(),
          has_empty_rank, presentations.size() > 1};
}

RowCase draw_row_case(Tape& tape, const RowSpace& space, std::optional<LargeCase> large = {}) {
  Rng& rng = tape.rng();
  const auto most_ranks = static_cast<std::uint64_t>(space.limits.ranks.most);
  RowCase input;
  input.life_cycle = tape.choose(space.life_cycles - 1,
                                 large || rng.below(2) == 0 ? 0 : rng.below(space.life_cycles));
  input.seed = tape.choose(kMostRowSeed, rng.below(kMostRowSeed + 1));
  input.sum_order = tape.choose(most_ranks - 1, rng.below(most_ranks));

  // In some cases most batches are alike, so that one odd batch stands out.
  const std::uint64_t usual = rng.below(space.presentations);
  const std::uint64_t odds_of_usual = large ? 4 : rng.below(4);
  const RowLayout layout = draw_row_layout(tape, space.limits, large, [&](std::size_t rank) {
    const std::uint64_t wish =
        rng.below(4) < odds_of_usual ? usual : rng.below(space.presentations);
    const std::uint64_t presentation = tape.choose(space.presentations - 1, wish);
    const bool later =
        tape.choose(space.life_cycles > 1 ? 1 : 0, input.shards.empty() ? 0 : rng.below(2)) != 0;
    input.shards.resize(rank + 1);
    input.shards[rank].push_back({{}, presentation, later});
  });
  input.shards.resize(layout.size());
  for (std::size_t rank = 0; rank < layout.size(); ++rank) {
    std::vector<RowBatch>& shard = input.shards[rank];
    shard.resize(layout[rank].size());
    for (std::size_t step = 0; step < shard.size(); ++step) {
      shard[step].rows = layout[rank][step];
      if (space.presents_by_rank) shard[step].presentation = shard[0].presentation;
      if (space.limits.layouts != Layouts::any)
        shard[step].second_round = input.shards[0][step].second_round;
    }
  }
  return input;
}

// However few the cases, one has all the rows.
RowCase nth_case(Tape& tape, const RowSpace& space, std::uint64_t n, std::uint64_t cases) {
  std::optional<LargeCase> large;
  if (n % kAllRowsEvery == std::min(kAllRowsEvery, cases) - 1)
    large = {space.limits.most_rows, n / kAllRowsEvery};
  for (std::uint64_t attempt = 0;; ++attempt) {
    tape.start_fresh(detail::derive_seed(detail::derive_seed(space.seed, n), attempt));
    RowCase input = draw_row_case(tape, space, large);
    if (is_usable(input, space.limits.layouts)) return input;
  }
}

// Stops early if `visit`, which takes each case with its number and outcome, returns false.
template <class Visit>
void judge_in_turn(const RowSpace& space, std::uint64_t cases, const RowJudge& judge,
                   Purpose purpose, Visit visit) {
  Tape tape;
  for (std::uint64_t first = 0, end = 0; first < cases; first = end) {
    end = std::min(first + (first < kFirstRowCases ? kFirstRowCases : kRowCasesAtOnce), cases);
    std::vector<RowCase> inputs;
    for (std::uint64_t n = first; n < end; ++n) inputs.push_back(nth_case(tape, space, n, cases));
    std::vector<Outcome> outcomes = judge(inputs, purpose);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      if (!visit(first + i, inputs.at(i), outcomes[i])) return;
    }
    if (outcomes.empty()) return;
    end = first + outcomes.size();
  }
}

std::vector<RowCase> shrink_rows(const Recording& choices, const RowSpace& space,
                                 const RowCase& first, const Failure& original,
                                 const RowJudge& judge) {
  std::vector<RowCase> failures{first};
  if (original.kind == FindingKind::stalled) return failures;  // each try would take the timeout
  RowCase candidate;
  const auto still_fails = [&] {
    if (!is_usable(candidate, space.limits.layouts)) return false;
    const std::optional<Failure> failure = failure_of(judge({candidate}, Purpose::shrink).at(0));
    if (!failure || !fail_alike(*failure, original)) return false;
    failures.push_back(candidate);
    return true;
  };
  static_cast<void>(shrink(
      choices,
      {[&](Tape& tape) { candidate = draw_row_case(tape, space); }, still_fails, kFreshRowRuns},
      std::chrono::steady_clock::now() + kShrinkRowsFor));
  return failures;
}

}  // namespace

RowSearch search_rows(const RowSpace& space, std::uint64_t cases, const RowJudge& judge) {
  Tape tape;
  Tally tally;
  RowSearch found;
  judge_in_turn(
      space, cases, judge, Purpose::search,
      [&](std::uint64_t n, const RowCase& input, Outcome& outcome) {
        const std::optional<Failure> failure = failure_of(outcome);
        if (!failure) {
          tally.add(n, traits_of(input), outcome);
          return true;
        }
        static_cast<void>(nth_case(tape, space, n, cases));
        found = {std::move(outcome), shrink_rows(tape.recording(), space, input, *failure, judge)};
        found.outcome.cases = n + 1;
        return false;
      });
  if (!found.failures.empty()) return found;
  const auto run_again = [&](std::uint64_t n) {
    return judge({nth_case(tape, space, n, cases)}, Purpose::recall).at(0);
  };
  return {summarise(tally, run_again), {}};
}

std::optional<AlsoWith> try_narrower_layouts(const RowSpace& space, const Outcome& failing,
                                             bool is_in_step, const RowJudge& judge) {
  const Failure original = failure_of(failing).value();
  const bool has_too_few_rows =
      space.limits.most_rows < static_cast<std::size_t>(space.limits.ranks.fewest);
  if (original.kind == FindingKind::stalled || has_too_few_rows) return {};
  return try_narrower_layouts([&](Layouts layouts) {
    if (is_in_step && fits(failing.shards, layouts)) return true;
    RowSpace narrower = space;
    narrower.limits.layouts = layouts;
    bool shows = false;
    judge_in_turn(narrower, kRowCasesInNarrowerLayouts, judge, Purpose::shrink,
                  [&](std::uint64_t, const RowCase&, const Outcome& outcome) {
                    const std::optional<Failure> failure = failure_of(outcome);
                    shows = failure && fail_alike(*failure, original);
                    return !shows;
                  });
    return shows;
  });
}

}  // namespace ranksim::fuzz
