#include "fuzz/row_search.hpp"

#include <algorithm>
#include <set>

#include "fuzz/failure.hpp"
#include "fuzz/shrink.hpp"
#include "fuzz/tally.hpp"

namespace ranksim::fuzz {
namespace {

constexpr std::uint64_t kMostRowSeed = 0xffff;

// Cases are judged in batches, which grow: a fault mostly shows early, and cores idle at a batch's
// end.
constexpr std::uint64_t kFewestRowCasesAtOnce = 10;
constexpr std::uint64_t kMostRowCasesAtOnce = 50;

constexpr std::chrono::seconds kShrinkRowsFor(20);

bool has_rows(const RowCase& input, bool in_first_round) {
  return std::any_of(input.shards.begin(), input.shards.end(), [&](const auto& shard) {
    return std::any_of(shard.begin(), shard.end(), [&](const RowBatch& batch) {
      return !batch.rows.empty() && !(in_first_round && batch.second_round);
    });
  });
}

Traits traits_of(const RowCase& input) {
  std::set<std::uint64_t> presentations;
  bool has_empty_rank = false;
  for (const auto& shard : input.shards) {
    has_empty_rank |= shard.empty();
    for (const RowBatch& batch : shard) presentations.insert(batch.presentation);
  }
  return {static_cast<int>(input.shards.size()), has_empty_rank, presentations.size() > 1};
}

RowCase nth_case(Tape& tape, const RowSpace& space, std::uint64_t seed, std::uint64_t n) {
  for (std::uint64_t attempt = 0;; ++attempt) {
    tape.start_fresh(detail::derive_seed(detail::derive_seed(seed, n), attempt));
    RowCase input = draw_row_case(tape, space);
    if (has_rows(input, true)) return input;
  }
}

RowSearch shrink_rows(const Recording& choices, const RowSpace& space, const RowCase& first,
                      Outcome outcome, const RowJudge& judge) {
  const Failure original = failure_of(outcome).value();
  RowSearch found{std::move(outcome), {first, first}};
  if (original.kind == FindingKind::stalled) return found;  // each try would take the timeout
  RowCase candidate;
  const auto still_fails = [&] {
    if (!has_rows(candidate, true)) return false;
    Outcome tried = judge({candidate}).front();
    const std::optional<Failure> failure = failure_of(tried);
    if (!failure || !fail_alike(*failure, original)) return false;
    found = {std::move(tried), {candidate, first}};
    return true;
  };
  static_cast<void>(
      shrink(choices, {[&](Tape& tape) { candidate = draw_row_case(tape, space); }, still_fails},
             std::chrono::steady_clock::now() + kShrinkRowsFor));
  return found;
}

}  // namespace

RowCase draw_row_case(Tape& tape, const RowSpace& space) {
  Rng& rng = tape.rng();
  const auto most_ranks = static_cast<std::uint64_t>(space.ranks.most);
  RowCase input;
  input.life_cycle =
      tape.choose(space.life_cycles - 1, rng.below(2) == 0 ? 0 : rng.below(space.life_cycles));
  input.seed = tape.choose(kMostRowSeed, rng.below(kMostRowSeed + 1));
  input.sum_order = tape.choose(most_ranks - 1, rng.below(most_ranks));

  // In some cases most batches are alike, so that one odd batch stands out.
  const std::uint64_t usual = rng.below(space.presentations);
  const std::uint64_t odds_of_usual = rng.below(4);
  std::vector<RowBatch> heads;
  const RowLayout layout = draw_row_layout(tape, space.ranks, space.rows, [&] {
    const std::uint64_t wish =
        rng.below(4) < odds_of_usual ? usual : rng.below(space.presentations);
    const std::uint64_t presentation = tape.choose(space.presentations - 1, wish);
    const bool later = tape.choose(1, heads.empty() ? 0 : rng.below(2)) != 0;
    heads.push_back({{}, presentation, later && input.life_cycle != 0});
  });
  auto head = heads.begin();
  for (const auto& batches : layout) {
    auto& shard = input.shards.emplace_back();
    for (const auto& rows : batches) shard.emplace_back(*head++).rows = rows;
  }
  return input;
}

RowSearch search_rows(const RowSpace& space, std::uint64_t seed, std::uint64_t cases,
                      const RowJudge& judge) {
  Tape tape;
  Tally tally;
  for (std::uint64_t first = 0, end = 0; first < cases; first = end) {
    end =
        std::min(first + std::clamp(2 * first, kFewestRowCasesAtOnce, kMostRowCasesAtOnce), cases);
    std::vector<RowCase> inputs;
    for (std::uint64_t n = first; n < end; ++n) inputs.push_back(nth_case(tape, space, seed, n));
    std::vector<Outcome> outcomes = judge(inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (outcomes.at(i).verdict != Verdict::finding) {
        tally.add(first + i, traits_of(inputs[i]), outcomes[i]);
        continue;
      }
      const RowCase failing = nth_case(tape, space, seed, first + i);
      RowSearch found =
          shrink_rows(tape.recording(), space, failing, std::move(outcomes[i]), judge);
      found.outcome.cases = first + i + 1;
      return found;
    }
  }
  const auto run_again = [&](std::uint64_t n) {
    return judge({nth_case(tape, space, seed, n)}).front();
  };
  return {summarise(tally, run_again), {}};
}

}  // namespace ranksim::fuzz
