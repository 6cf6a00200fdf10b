#include "sim/judge/advice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "sim/api/backend.hpp"
#include "sim/judge/spread.hpp"
#include "sim/model/caller.hpp"
#include "sim/model/rank_text.hpp"

namespace ranksim::judge {
namespace {

// Bounds on the runs that an explanation takes.
constexpr std::size_t kMostSuspects = 16;  // of each sort: rows, batches or ranks
constexpr std::size_t kMostNamedRows = 6;
constexpr std::size_t kLargestPaddedBatch = 64;

constexpr double kLargestRounding = 0x1p53;  // past it, the value is a hash

constexpr const char* kRowlessAdvice = " Look at what a rank without rows gives to the calls.";
constexpr const char* kPaddingAdvice =
    " A sampler pads with the first rows: leave the padding out of the result.";

using Note = std::optional<std::string>;
using Spans = std::vector<cases::RowSpan>;

// "row 3", "rows 3 and 7", "512 rows, from row 0 on".
std::string name_rows(const Trials& trials, const Spans& spans) {
  std::size_t count = 0;
  std::vector<std::size_t> numbers;
  for (const cases::RowSpan span : spans) {
    count += span.size();
    for (std::size_t place = span.begin; place < span.end && numbers.size() < kMostNamedRows;
         ++place)
      numbers.push_back(trials.row_number(place));
  }
  if (count > kMostNamedRows) return fmt::format("{} rows, from row {} on,", count, numbers[0]);
  if (count == 1) return fmt::format("row {}", numbers[0]);
  return fmt::format("rows {} and {}", fmt::join(numbers.begin(), numbers.end() - 1, ", "),
                     numbers.back());
}

// "rank 1's batch of row 3", for the first batch that is at fault when one rank gets it alone.
template <class IsAtFault>
Note find_batch(Trials& trials, const Standard& standard, IsAtFault is_at_fault) {
  const cases::Feeds feeds(trials.layout());
  for (std::size_t i = 0; i < std::min(feeds.batches().size(), kMostSuspects); ++i) {
    const cases::RowSpan batch = feeds.batches()[i];
    const cases::Feed feed = feeds.of(batch);
    if (feed.empty() || !is_at_fault(trials.run_alone(&feed, {.rng_seed = standard.seed})))
      continue;
    const auto shard = std::find_if(feeds.shards().begin(), feeds.shards().end(),
                                    [&](cases::RowSpan each) { return batch.begin < each.end; });
    return fmt::format("rank {}'s batch of {}", shard - feeds.shards().begin(),
                       name_rows(trials, {batch}));
  }
  return {};
}

// A list may stand where a value was expected, and a list of one is held as its value.
std::string text_at(const Trials& trials, const Result& result, const std::string& path) {
  if (const std::optional<Scalar> value = value_at(result, path)) return trials.text_of(*value);
  const auto below =
      std::count_if(result.entries().begin(), result.entries().end(),
                    [&](const Result::Entry& entry) { return entry.path.starts_with(path + '['); });
  if (below != 0) return fmt::format("{} value{}", below, below == 1 ? " in a list" : "s");
  const std::optional<Scalar> above = value_at(result, path.substr(0, path.rfind('[')));
  return above ? "the single value " + trials.text_of(*above) : "nothing";
}

class Inquiry {
 public:
  Inquiry(Trials& trials, const Standard& standard, const WrongResults& wrong)
      : trials_(trials),
        standard_(standard),
        wrong_(wrong),
        feeds_(trials.layout()),
        results_(standard.held_results(wrong.trial)),
        first_wrong_(results_[static_cast<std::size_t>(wrong.ranks.front())]) {}

  Note find_cause() {
    for (const auto question :
         {&Inquiry::of_warnings, &Inquiry::of_rounding, &Inquiry::of_root, &Inquiry::of_order,
          &Inquiry::of_own_results, &Inquiry::of_nan, &Inquiry::of_rowless,
          &Inquiry::of_miscounted_rows, &Inquiry::of_padding}) {
      if (Note note = (this->*question)()) return note;
    }
    return {};
  }

 private:
  std::optional<Result> alone(const cases::Feed& feed) {
    Trial trial = trials_.run_alone(&feed, {.rng_seed = standard_.seed});
    if (has_error(trial.outcome)) return {};
    return std::move(trial.outcome.results.front());
  }

  const std::optional<Result>& without_rows() {
    if (!std::exchange(has_tried_no_rows_, true)) no_rows_ = alone({});
    return no_rows_;
  }

  [[nodiscard]] bool matches(const Result& held, const std::optional<Result>& other) const {
    return other && !find_difference(held, *other, wrong_.leeway);
  }

  [[nodiscard]] bool is_spoiled(const Result& result) const {
    return !is_finite(value_at(result, wrong_.path).value_or(0));
  }

  Note of_warnings() {
    if (wrong_.trial.outcome.findings.empty()) return {};
    return "The warning below is the likely cause.";
  }

  Note of_rounding() {
    if (!wrong_.rounding || *wrong_.rounding > kLargestRounding) return {};
    return fmt::format(
        "Rounding alone moves this value by about {:.2g}, far more than the data warrants. Count "
        "in integers, reduce in a wider type, and subtract an offset before you square.",
        *wrong_.rounding);
  }

  // That rank 0 is right shows nothing by itself: it may simply have had all the rows.
  Note of_root() {
    if (wrong_.ranks.front() == 0 || wrong_.ranks.size() + 1 != results_.size()) return {};
    const bool others_return_nothing =
        std::all_of(results_.begin() + 1, results_.end(),
                    [](const Result& result) { return result.entries().empty(); });
    if (!others_return_nothing && !wrong_.trial.collected_on_rank_zero) return {};
    return fmt::format("{} Send it to every rank; or if rank 0 alone is to hold it, {}.",
                       others_return_nothing ? "Only rank 0 returns the result."
                                             : "The result is collected on rank 0 alone.",
                       standard_.wording.compare_root);
  }

  Note of_order() {
    if (!is_permutation(first_wrong_, wrong_.expected, wrong_.leeway)) return {};
    const Scalar misplaced = value_at(first_wrong_, wrong_.path).value_or(0);
    const auto& entries = wrong_.expected.entries();
    const auto held = aligned(first_wrong_, wrong_.expected);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (!wrong_.leeway.admits(misplaced, entries[i].value) ||
          wrong_.leeway.admits(held[i].value_or(misplaced), entries[i].value))
        continue;
      return fmt::format(
          "These are the right values in another order: {} holds what belongs at {}. {}",
          wrong_.path, entries[i].path,
          standard_.shards_itself
              ? "Gather each row's index with it, and put the rows back in that order."
              : "Gather, reduce and list all parts in one order on every rank.");
    }
    return {};
  }

  bool adds_up_on_two_rows() {
    if (feeds_.rows() <= 2) return false;
    const auto value_of = [&](cases::RowSpan rows) {
      return value_at(alone(feeds_.of(rows)).value_or(Result()), wrong_.path).value_or(0);
    };
    return wrong_.leeway.admits(value_of({0, 1}) + value_of({1, 2}), value_of({0, 2}), wrong_.path);
  }

  // Whether the result is put together from those that the ranks would get by themselves.
  Note of_own_results() {
    const std::vector<cases::RowSpan>& shards = feeds_.shards();
    if (standard_.shards_itself || wrong_.by_batching || shards.size() > kMostSuspects) return {};
    std::vector<double> sums(first_wrong_.entries().size());
    std::size_t with_rows = 0;
    bool all_keep_their_own = results_.size() > 1 || shards[0].size() != 0;
    for (std::size_t rank = 0; rank < shards.size(); ++rank) {
      if (shards[rank].size() == 0) {
        if (rank >= results_.size()) continue;
        all_keep_their_own &= !matches(results_[rank], wrong_.expected) &&
                              (!without_rows() || matches(results_[rank], without_rows()));
        continue;
      }
      const std::optional<Result> own = alone(feeds_.of(shards[rank]));
      if (!own) return {};
      ++with_rows;
      all_keep_their_own &= rank >= results_.size() || matches(results_[rank], own);
      const auto values = aligned(*own, first_wrong_);
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += values[i].value_or(0).as<double>();
    }
    if (with_rows == 0 || is_spoiled(first_wrong_)) return {};
    // Ranks that agree may have reduced something, as with variances that are all 0.
    const bool agree = std::all_of(results_.begin(), results_.end(),
                                   [&](const Result& own) { return matches(own, first_wrong_); });
    if (all_keep_their_own && agree && wrong_.trial.outcome.calls != 0 && results_.size() > 1)
      return {};
    if (all_keep_their_own)
      return "Each rank returns what its own rows give. Reduce or gather over all ranks first.";

    const auto is_sum_over = [&](std::size_t divisor) {
      Result combined = first_wrong_;
      const auto expected = aligned(wrong_.expected, first_wrong_);
      auto& entries = detail::Access::entries(combined);
      bool is_any_wrong = false;
      for (std::size_t i = 0; i < sums.size(); ++i) {
        if (expected[i] && wrong_.leeway.admits(entries[i].value, *expected[i], entries[i].path))
          continue;
        entries[i].value = sums[i] / static_cast<double>(divisor);
        is_any_wrong = true;
      }
      return is_any_wrong && matches(first_wrong_, combined);
    };
    if (is_sum_over(shards.size()) || is_sum_over(with_rows)) {
      return "This is the mean of the ranks' own results, whatever their numbers of rows. Reduce "
             "what adds up, such as sums and counts, and divide last.";
    }
    if (!is_sum_over(1) || adds_up_on_two_rows()) return {};
    return "This is the sum of the ranks' own results, which do not add up. Reduce what they are "
           "made from, or use the op that combines them.";
  }

  Note of_nan() {
    if (!wrong_.by_batching && (!is_spoiled(first_wrong_) || is_spoiled(wrong_.expected)))
      return {};
    const Note batch = find_batch(trials_, standard_, [&](const Trial& trial) {
      return !has_error(trial.outcome) && is_spoiled(trial.outcome.results.front());
    });
    if (batch && !standard_.shards_itself) {
      return fmt::format(
          "It comes from {}, which gives no number by itself either. If that is a division by "
          "zero, add up sums and counts, and divide once at the end.",
          *batch);
    }
    if (rowless().empty()) return {};
    return fmt::format("Each batch gives a number by itself, and there are no rows on {}.{}",
                       model::name_ranks(rowless()), kRowlessAdvice);
  }

  // The ranks without rows, if others have some.
  [[nodiscard]] std::vector<int> rowless() const {
    std::vector<int> ranks;
    if (standard_.shards_itself || feeds_.rows() == 0) return ranks;
    for (std::size_t rank = 0; rank < feeds_.shards().size(); ++rank) {
      if (feeds_.shards()[rank].size() == 0) ranks.push_back(static_cast<int>(rank));
    }
    return ranks;
  }

  Note of_rowless() {
    if (rowless().empty() || !matches(first_wrong_, without_rows())) return {};
    return fmt::format("This is the result for no rows at all, and there are none on {}.{}",
                       model::name_ranks(rowless()), kRowlessAdvice);
  }

  // The sets of rows that real faults lose or repeat, the likeliest first.
  [[nodiscard]] std::vector<Spans> suspects() const {
    const std::size_t rows = feeds_.rows();
    std::vector<Spans> all;
    for (std::size_t count = 1; count <= std::min(rows, kMostSuspects); ++count) {
      all.push_back({{0, count}});
      all.push_back({{rows - count, rows}});
    }
    for (const std::vector<cases::RowSpan>* parts : {&feeds_.shards(), &feeds_.batches()}) {
      Spans last_rows;
      for (const cases::RowSpan part :
           std::span(*parts).first(std::min(parts->size(), kMostSuspects))) {
        if (part.size() == 0) continue;
        all.push_back({part});
        all.push_back({last_rows.emplace_back(cases::RowSpan{part.end - 1, part.end})});
      }
      if (last_rows.size() > 1) all.push_back(last_rows);
    }
    for (std::size_t row = 0; row < std::min(rows, kMostSuspects); ++row)
      all.push_back({{row, row + 1}});
    return all;
  }

  // Whether one rank gets the wrong result from these rows.
  bool explains(const Spans& given) {
    const std::optional<Result> result = alone(feeds_.of(given));
    return result && is_permutation(first_wrong_, *result, wrong_.leeway) &&
           !is_permutation(*result, wrong_.expected, wrong_.leeway);
  }

  // To a whole batch on every rank, which can take more rows than there are.
  Note of_padding() {
    const std::size_t rows = feeds_.rows();
    const std::size_t ranks = wrong_.trial.outcome.results.size();
    if (!standard_.shards_itself || rows == 0 || ranks > kMostSuspects) return {};
    for (std::size_t step = 1; step <= kLargestPaddedBatch; ++step) {
      const std::size_t unit = step * ranks;
      const std::size_t padded = (rows + unit - 1) / unit * unit;
      Spans given(padded / rows, {0, rows});
      given.push_back({0, padded % rows});
      if (padded == rows || !explains(given)) continue;
      return fmt::format(
          "One rank gets this very result when the rows are repeated until there are {}.{}", padded,
          kPaddingAdvice);
    }
    return {};
  }

  [[nodiscard]] Spans with_repeated(const Spans& spans) const {
    Spans given{{0, feeds_.rows()}};
    given.insert(given.end(), spans.begin(), spans.end());
    return given;
  }

  [[nodiscard]] Spans without(const Spans& spans) const {
    Spans rest;
    std::size_t next = 0;
    for (const cases::RowSpan span : spans)
      rest.push_back({std::exchange(next, span.end), span.begin});
    rest.push_back({next, feeds_.rows()});
    return rest;
  }

  Note of_repeated(const Spans& suspect) {
    if (!explains(with_repeated(suspect))) return {};
    const char* advice = "";
    if (standard_.shards_itself && suspect[0].begin == 0) {
      advice = kPaddingAdvice;
    } else if (matches(wrong_.expected, alone(feeds_.of(with_repeated({{0, feeds_.rows()}}))))) {
      advice = " In a mean, that may be a repeated row or a wrong weight, as in a mean of means.";
    }
    return fmt::format("One rank gets this very result with {} counted twice.{}",
                       name_rows(trials_, suspect), advice);
  }

  Note of_lost(const Spans& suspect) {
    const std::size_t rows = feeds_.rows();
    const std::size_t count = suspect[0].size();
    // Too many faults give 0 for it to tell some rows from the others.
    if (count < rows && value_at(first_wrong_, wrong_.path) == Scalar(0)) return {};
    if (!explains(without(suspect))) return {};
    if (suspect.size() == 1 && count < rows && explains(without({{0, count}})) &&
        explains(without({{rows - count, rows}})))
      return fmt::format(
          "One rank gets this very result from {} fewer, be they the first or the last.",
          model::count_of(count, "row"));
    return fmt::format("One rank gets this very result with {} not counted at all.",
                       name_rows(trials_, suspect));
  }

  Note of_miscounted_rows() {
    for (const Spans& suspect : suspects()) {
      if (Note note = of_repeated(suspect)) return note;
      if (Note note = of_lost(suspect)) return note;
    }
    return {};
  }

  Trials& trials_;
  const Standard& standard_;
  const WrongResults& wrong_;
  cases::Feeds feeds_;
  std::span<const Result> results_;
  const Result& first_wrong_;
  bool has_tried_no_rows_ = false;
  std::optional<Result> no_rows_;
};

}  // namespace

Finding describe_wrong_results(Trials& trials, const Standard& standard,
                               const WrongResults& wrong) {
  const auto text_of = [&](const Result& result) { return text_at(trials, result, wrong.path); };
  Finding finding{
      .kind = FindingKind::wrong_result,
      .message = fmt::format("wrong result{} on {}: one rank with all the data{} gets {}",
                             wrong.path, model::name_ranks(wrong.ranks),
                             wrong.by_batching ? " in one batch" : "", text_of(wrong.expected)),
      .sides = {},
      .notes = {}};

  const std::span<const Result> results = standard.held_results(wrong.trial);
  std::map<std::pair<std::string, std::string>, std::size_t> side_index;
  for (std::size_t rank = 0; rank < results.size(); ++rank) {
    const bool right =
        !std::binary_search(wrong.ranks.begin(), wrong.ranks.end(), static_cast<int>(rank));
    const std::string note =
        fmt::format("returned {}{}", text_of(results[rank]), right ? ", rightly" : "");
    const std::vector<Frame> stack = trials.last_place(wrong.trial, rank);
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

  if (standard.effort == Standard::Effort::explained) {
    if (Note cause = Inquiry(trials, standard, wrong).find_cause()) finding.notes = {*cause};
    if (std::string remark = trials.remark_on(wrong.path); !remark.empty())
      finding.notes.push_back(std::move(remark));
  }
  finding.notes.emplace_back("A real job would report this with no sign of trouble.");
  finding.notes.emplace_back("Each rank is shown at its last call; the cause may lie before it.");
  return finding;
}

std::string blame_batching(Trials& trials, const Standard& standard) {
  const Note batch = standard.effort != Standard::Effort::explained
                         ? Note()
                         : find_batch(trials, standard,
                                      [](const Trial& trial) { return has_error(trial.outcome); });
  return fmt::format(
      "One rank raises on these batches too, but not on the same rows in one batch{}.",
      batch ? fmt::format(". It also raises on {} alone", *batch) : "");
}

}  // namespace ranksim::judge
