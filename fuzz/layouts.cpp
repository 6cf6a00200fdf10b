#include "fuzz/layouts.hpp"

#include <algorithm>
#include <optional>
#include <set>

namespace ranksim::fuzz {
namespace {

constexpr std::size_t kMostBatches = 64;
constexpr std::size_t kMostRowsInBatch = 256;

// The layout that a fresh tape will get, worked out a rank at a time.
class LayoutWish {
 public:
  LayoutWish(Rng& rng, RankRange range) : rng_(rng) {
    // One rank shows few faults, so it is wished for half as often as any other count.
    ranks_ = between(range.fewest, range.most);
    if (ranks_ == 1 && one_in(2)) ranks_ = between(range.fewest, range.most);
    sizes_ = static_cast<Sizes>(rng.below(static_cast<std::uint64_t>(Sizes::skewed) + 1));
    holes_ = one_in(3) ? static_cast<Holes>(between(1, static_cast<int>(Holes::scattered)))
                       : Holes::none;
    empty_batches_ = one_in(6);
    batch_size_ = one_in(4) ? 1 : between(2, 4);
    share_ = between(1, 4);
    special_rank_ = rng.below(ranks_);
    rows_left_ = rng.below(ranks_);
    if (sizes_ == Sizes::fewer_rows_than_ranks) rows_left_ = std::max<std::size_t>(rows_left_, 1);
    one_more_ = one_in(2);
  }

  [[nodiscard]] std::size_t ranks() const { return ranks_; }

  void begin_rank(std::size_t rank) { rows_in_shard_ = is_hole(rank) ? 0 : rows_for(rank); }

  // The next batch's size, or nothing if the shard is complete.
  std::optional<std::size_t> next_batch() {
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
};

class RowPicker final : public LayoutContent {
 public:
  RowPicker(Tape& tape, std::size_t dataset_rows, const std::function<void()>& begin_batch)
      : tape_(tape), dataset_rows_(dataset_rows), begin_batch_(begin_batch) {}

  void begin_rank() override { layout.emplace_back(); }
  void begin_batch() override {
    layout.back().emplace_back();
    if (begin_batch_) begin_batch_();
  }

  // The choice is the row itself, so that deleting one row leaves the others as they were. A row
  // that is taken gives way to the next free one.
  void add_row() override {
    std::size_t row = tape_.choose(dataset_rows_ - 1, tape_.rng().below(dataset_rows_));
    while (!taken_.insert(row).second) row = (row + 1) % dataset_rows_;
    layout.back().back().push_back(row);
  }

  RowLayout layout;

 private:
  Tape& tape_;
  std::size_t dataset_rows_;
  const std::function<void()>& begin_batch_;
  std::set<std::size_t> taken_;
};

}  // namespace

void draw_layout(Tape& tape, const LayoutLimits& limits, LayoutContent& content) {
  LayoutWish wish(tape.rng(), limits.ranks);
  const auto fewest = static_cast<std::size_t>(limits.ranks.fewest);
  const auto most = static_cast<std::size_t>(limits.ranks.most);
  std::size_t rows_left = limits.most_rows;
  for (std::size_t rank = 0; tape.open(Part::rank, rank, fewest, most, rank < wish.ranks());
       ++rank) {
    wish.begin_rank(rank);
    content.begin_rank();
    for (std::size_t batch = 0;; ++batch) {
      const std::optional<std::size_t> size = wish.next_batch();
      const bool wanted = size && (*size == 0 || rows_left != 0);
      if (!tape.open(Part::batch, batch, 0, limits.most_rows == 0 ? 0 : kMostBatches, wanted))
        break;
      content.begin_batch();
      tape.end_header();
      const std::size_t room = std::min(rows_left, kMostRowsInBatch);
      for (std::size_t row = 0; tape.open(Part::row, row, 0, room, row < size.value_or(0)); ++row) {
        content.add_row();
        --rows_left;
        tape.close();
      }
      content.end_batch();
      tape.close();
    }
    content.end_rank();
    tape.close();
  }
}

RowLayout draw_row_layout(Tape& tape, RankRange ranks, std::size_t dataset_rows,
                          const std::function<void()>& begin_batch) {
  RowPicker picker(tape, dataset_rows, begin_batch);
  draw_layout(tape, {ranks, dataset_rows}, picker);
  return std::move(picker.layout);
}

}  // namespace ranksim::fuzz
