#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "ranksim/check.hpp"
#include "sim/api/tape.hpp"
#include "sim/cases/feed.hpp"

namespace ranksim::fuzz {

using api::Part;
using api::Tape;
using cases::Layout;
using cases::RowSpan;

struct LayoutLimits {
  RankRange ranks{1, 8};
  std::size_t most_rows = SIZE_MAX;  // of all ranks together
  Layouts layouts = Layouts::any;
  bool empty_batches = true;
};

// A wish for a case in which counts overflow and fixed buffers fill.
struct LargeCase {
  std::size_t rows;
  std::uint64_t turn;  // successive ones spread the rows in different ways
};

// Told of a layout as it is drawn. It draws the content from the same tape, so that deleting a
// row's choices deletes its values with it.
class LayoutContent {
 public:
  virtual ~LayoutContent() = default;

  virtual void begin_rank() = 0;
  virtual void begin_batch() = 0;
  virtual void add_row() = 0;
  virtual void add_run(std::size_t rows) = 0;  // that go on from the last one, with no choices
  virtual void end_batch() {}
  virtual void end_rank() {}
};

// Draws ranks, their batches and their rows. It leans toward what breaks real code: ranks with no
// batch, fewer rows than ranks, sizes that divide exactly or are one off, batches of one, empty
// batches, unequal batch counts and heavy skew.
//
// Under narrower layouts, the caller is to cut what was drawn to its `evened` sizes. So deleting a
// batch or a row of one rank shrinks them all.
void draw_layout(Tape& tape, const LayoutLimits& limits, LayoutContent& content,
                 std::optional<LargeCase> large = {});

// The largest part of a layout in which the ranks have equal steps, or equal batches.
[[nodiscard]] Layout evened(Layout layout, Layouts layouts);

[[nodiscard]] bool fits(const Layout& layout, Layouts layouts);

// By rank and batch, the rows of a dataset that each gets. No row is given twice, and a layout
// shrinks toward the dataset's first rows. `begin_batch` may draw what else a batch has.
using RowLayout = std::vector<std::vector<std::vector<RowSpan>>>;
[[nodiscard]] RowLayout draw_row_layout(
    Tape& tape, const LayoutLimits& limits, std::optional<LargeCase> large = {},
    const std::function<void(std::size_t rank)>& begin_batch = {});

[[nodiscard]] Layout sizes_of(const RowLayout& layout);

}  // namespace ranksim::fuzz
