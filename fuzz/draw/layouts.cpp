#include "fuzz/draw/layouts.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <span>
#include <utility>

namespace ranksim::fuzz {
namespace {

constexpr std::size_t kMostBatches = 64;
constexpr std::size_t kMostRowsInBatch = 256;  // that each have their own choices

// A large case has its rows in runs, so that it takes few choices.
constexpr std::size_t kRunsInLargeCase = 32;
constexpr std::size_t kMostBatchesInLargeCase = 300;
constexpr std::size_t kMostRowsInRun = std::size_t{1} << 14;  // where no dataset limits them

std::size_t divided_up(std::size_t total, std::size_t parts) { return (total + parts - 1) / parts; }

// The layout that a fresh tape will get, worked out a rank at a time.
class LayoutWish {
 public:
  LayoutWish(Rng& rng, const LayoutLimits& limits, std::optional<LargeCase> large) : rng_(rng) {
    // One rank shows few faults, so it is wished for half as often as any other count.
    ranks_ = any_count(limits.ranks);
    if (ranks_ == 1 && one_in(2)) ranks_ = any_count(limits.ranks);
    while (ranks_ == 1 && large && limits.ranks.most > 1 && large->rows > 1)
      ranks_ = any_count(limits.ranks);
    sizes_ = static_cast<Sizes>(rng.below(static_cast<std::uint64_t>(Sizes::skewed) + 1));
    holes_ = one_in(3) ? static_cast<Holes>(between(1, static_cast<int>(Holes::scattered)))
                       : Holes::none;
    empty_batches_ = one_in(6) && limits.empty_batches;
    batch_size_ = one_in(4) ? 1 : between(2, 4);
    share_ = between(1, 4);
    special_rank_ = rng.below(ranks_);
    rows_left_ = rng.below(ranks_);
    if (sizes_ == Sizes::fewer_rows_than_ranks) rows_left_ = std::max<std::size_t>(rows_left_, 1);
    one_more_ = one_in(2);
    if (limits.layouts != Layouts::any) {
      while (ranks_ > limits.most_rows && ranks_ > static_cast<std::size_t>(limits.ranks.fewest))
        ranks_ = any_count(limits.ranks);
    }
    if (large) {
      plan_large(*large, limits.layouts);
    } else if (limits.layouts != Layouts::any) {
      plan_even(limits);
    }
  }

  [[nodiscard]] std::size_t ranks() const { return ranks_; }

  void begin_rank(std::size_t rank) {
    if (planned_.empty()) rows_in_shard_ = is_hole(rank) ? 0 : rows_for(rank);
    planned_sizes_ = rank < planned_.size() ? planned_[rank] : std::span<const std::size_t>();
  }

  // The next batch's size, or nothing if the shard is complete.
  std::optional<std::size_t> next_batch() {
    if (!planned_.empty()) {
      if (planned_sizes_.empty()) return {};
      return std::exchange(planned_sizes_, planned_sizes_.subspan(1)).front();
    }
    if (empty_batches_ && one_in(4)) return 0;
    if (rows_in_shard_ == 0) return {};
    std::size_t size = sizes_ == Sizes::ragged ? between(1, 4) : batch_size_;
    if (rows_in_shard_ > 8) size *= 4;
    size = std::min(size, rows_in_shard_);
    rows_in_shard_ -= size;
    return size;
  }

 private:
  enum class Sizes : std::uint8_t { even, one_off, fewer_rows_than_ranks, ragged, skewed };
  enum class Holes : std::uint8_t { none, first, last, first_two, all_but_one, scattered };

  bool one_in(std::uint64_t odds) { return rng_.below(odds) == 0; }

  std::size_t between(int low, int high) {
    return static_cast<std::size_t>(low) + rng_.below(static_cast<std::uint64_t>(high - low) + 1);
  }

  std::size_t any_count(const RankRange& ranks) {
    return static_cast<std::size_t>(ranks.at(rng_.below(ranks.size())));
  }

  // In turn: even shards in a batch each, nearly all rows on one rank, and ever more batches.
  void plan_large(LargeCase large, Layouts layouts) {
    constexpr std::array<std::size_t, 5> kSteps{1, 1, 4, 16, kMostBatchesInLargeCase};
    const std::size_t turn = large.turn % kSteps.size();
    const bool skewed = layouts == Layouts::any && (turn == 1 || turn == 4) && large.rows >= ranks_;
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      std::size_t rows = (large.rows + ranks_ - 1 - rank) / ranks_;
      if (skewed) rows = rank == special_rank_ % ranks_ ? large.rows - (ranks_ - 1) : 1;
      std::vector<std::size_t>& sizes = planned_.emplace_back();
      for (std::size_t steps = std::min(kSteps.at(turn), rows); steps != 0; --steps)
        rows -= sizes.emplace_back(divided_up(rows, steps));
    }
  }

  void plan_even(const LayoutLimits& limits) {
    const std::size_t room = std::max<std::size_t>(limits.most_rows / ranks_, 1);
    const std::size_t steps = std::min(share_, room);
    const auto most_size =
        static_cast<int>(std::min<std::size_t>(room / steps, one_in(4) ? 12 : 4));
    planned_.resize(ranks_);
    for (std::vector<std::size_t>& sizes : planned_) {
      for (std::size_t step = 0; step < steps; ++step) sizes.push_back(between(1, most_size));
      if (limits.layouts == Layouts::equal_batches) sizes = planned_[0];
    }
  }

  bool is_hole(std::size_t rank) {
    if (ranks_ == 1) return false;
    switch (holes_) {
      case Holes::first: return rank == 0;
      case Holes::last: return rank == ranks_ - 1;
      case Holes::first_two: return rank < std::min<std::size_t>(2, ranks_ - 1);
      case Holes::all_but_one: return rank != special_rank_;
      case Holes::scattered: return one_in(2);
      default: return false;
    }
  }

  std::size_t rows_for(std::size_t rank) {
    switch (sizes_) {
      case Sizes::even: return share_;
      case Sizes::one_off:
        if (one_more_) return share_ + (rank == 0 ? 1 : 0);
        return share_ - (rank == ranks_ - 1 ? 1 : 0);
      case Sizes::fewer_rows_than_ranks: return rank < rows_left_ ? 1 : 0;
      case Sizes::ragged: return between(1, 6);
      default: return rank == special_rank_ ? between(12, 40) : 1;
    }
  }

  Rng& rng_;
  std::size_t ranks_;
  Sizes sizes_;
  Holes holes_;
  bool empty_batches_;
  bool one_more_;
  std::size_t batch_size_;
  std::size_t share_;
  std::size_t special_rank_;
  std::size_t rows_left_;
  std::size_t rows_in_shard_ = 0;
  Layout planned_;  // all at once, for a large or an even layout
  std::span<const std::size_t> planned_sizes_;
};

class RowPicker final : public LayoutContent {
 public:
  RowPicker(Tape& tape, std::size_t dataset_rows, bool wishes_in_order,
            const std::function<void(std::size_t)>& begin_batch)
      : tape_(tape),
        dataset_rows_(dataset_rows),
        wishes_in_order_(wishes_in_order),
        begin_batch_(begin_batch) {}

  void begin_rank() override { layout.emplace_back(); }
  void begin_batch() override {
    layout.back().emplace_back();
    if (begin_batch_) begin_batch_(layout.size() - 1);
  }

  // The choice is the row itself, so that deleting one row leaves the others as they were.
  void add_row() override {
    const std::size_t wish = wishes_in_order_ ? next_ : tape_.rng().below(dataset_rows_);
    next_ = tape_.choose(dataset_rows_ - 1, wish);
    add_run(1);
  }

  // A row that is taken gives way to the next free one.
  void add_run(std::size_t rows) override {
    std::vector<RowSpan>& batch = layout.back().back();
    while (rows != 0) {
      if (next_ == dataset_rows_) next_ = 0;
      const auto after = taken_.upper_bound(next_);
      if (after != taken_.begin() && std::prev(after)->second > next_) {
        next_ = std::prev(after)->second;
        continue;
      }
      const std::size_t end =
          std::min(next_ + rows, after == taken_.end() ? dataset_rows_ : after->first);
      taken_[next_] = end;
      if (batch.empty() || batch.back().end != next_) batch.push_back({next_, next_});
      rows -= end - next_;
      batch.back().end = next_ = end;
    }
  }

  RowLayout layout;

 private:
  Tape& tape_;
  std::size_t dataset_rows_;
  bool wishes_in_order_;
  const std::function<void(std::size_t)>& begin_batch_;
  std::map<std::size_t, std::size_t> taken_;  // from where to where
  std::size_t next_ = 0;
};

void cut_to(std::vector<RowSpan>& batch, std::size_t rows) {
  for (RowSpan& span : batch) {
    span.end = span.begin + std::min(span.size(), rows);
    rows -= span.size();
  }
  std::erase_if(batch, [](RowSpan span) { return span.size() == 0; });
}

}  // namespace

void draw_layout(Tape& tape, const LayoutLimits& limits, LayoutContent& content,
                 std::optional<LargeCase> large) {
  LayoutWish wish(tape.rng(), limits, large);
  const bool has_runs = tape.choose_rarity(large.has_value());
  const std::size_t wished_run = large ? divided_up(large->rows, kRunsInLargeCase) : 1;
  const std::size_t most_run = limits.most_rows == SIZE_MAX ? kMostRowsInRun : limits.most_rows;
  const std::size_t most_batches = has_runs ? kMostBatchesInLargeCase : kMostBatches;
  const std::size_t fewest_batches = limits.layouts == Layouts::any ? 0 : 1;
  const std::size_t fewest_rows = limits.empty_batches ? fewest_batches : 1;
  const auto most = static_cast<std::size_t>(limits.ranks.most);
  std::size_t rows_left = limits.most_rows;
  for (std::size_t rank = 0;
       tape.open(Part::rank, rank, limits.ranks.contains(static_cast<int>(rank)) ? 0 : most, most,
                 rank < wish.ranks());
       ++rank) {
    wish.begin_rank(rank);
    content.begin_rank();
    for (std::size_t batch = 0;; ++batch) {
      const std::optional<std::size_t> size = wish.next_batch();
      const bool wanted = size && (*size == 0 || rows_left != 0);
      const bool may = limits.most_rows != 0 && rows_left >= fewest_rows;
      if (!tape.open(Part::batch, batch, may ? fewest_batches : 0, may ? most_batches : 0, wanted))
        break;
      content.begin_batch();
      tape.end_header();
      for (std::size_t row = 0, rows = 0;
           tape.open(Part::row, row, fewest_rows, rows_left == 0 ? 0 : kMostRowsInBatch,
                     rows < size.value_or(0));
           ++row) {
        content.add_row();
        std::size_t run = 0;
        if (has_runs) {
          const std::size_t lacking = std::max(size.value_or(0), rows + 1) - rows;
          run =
              tape.choose_run(std::min(rows_left, most_run) - 1, std::min(wished_run, lacking) - 1);
          content.add_run(run);
        }
        rows += 1 + run;
        rows_left -= 1 + run;
        tape.close();
      }
      content.end_batch();
      tape.close();
    }
    content.end_rank();
    tape.close();
  }
}

Layout evened(Layout layout, Layouts layouts) {
  if (layouts == Layouts::any) return layout;
  std::vector<std::size_t> least = layout.front();
  for (const std::vector<std::size_t>& sizes : layout) {
    least.resize(std::min(least.size(), sizes.size()));
    for (std::size_t step = 0; step < least.size(); ++step)
      least[step] = std::min(least[step], sizes[step]);
  }
  for (std::vector<std::size_t>& sizes : layout) {
    sizes.resize(least.size());
    if (layouts == Layouts::equal_batches) sizes = least;
  }
  return layout;
}

bool fits(const Layout& layout, Layouts layouts) {
  const auto is_full = [](const std::vector<std::size_t>& sizes) {
    return !sizes.empty() && std::find(sizes.begin(), sizes.end(), 0) == sizes.end();
  };
  return layouts == Layouts::any ||
         (std::all_of(layout.begin(), layout.end(), is_full) && evened(layout, layouts) == layout);
}

RowLayout draw_row_layout(Tape& tape, const LayoutLimits& limits, std::optional<LargeCase> large,
                          const std::function<void(std::size_t)>& begin_batch) {
  RowPicker picker(tape, limits.most_rows, large.has_value(), begin_batch);
  draw_layout(tape, limits, picker, large);
  RowLayout layout = std::move(picker.layout);
  const Layout sizes = evened(sizes_of(layout), limits.layouts);
  for (std::size_t rank = 0; rank < layout.size(); ++rank) {
    layout[rank].resize(sizes[rank].size());
    for (std::size_t step = 0; step < sizes[rank].size(); ++step)
      cut_to(layout[rank][step], sizes[rank][step]);
  }
  return layout;
}

Layout sizes_of(const RowLayout& layout) {
  Layout sizes(layout.size());
  for (std::size_t rank = 0; rank < layout.size(); ++rank) {
    for (const std::vector<RowSpan>& batch : layout[rank]) {
      sizes[rank].push_back(
          std::accumulate(batch.begin(), batch.end(), std::size_t{0},
                          [](std::size_t sum, RowSpan span) { return sum + span.size(); }));
    }
  }
  return sizes;
}

}  // namespace ranksim::fuzz
