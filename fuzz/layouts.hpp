#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "ranksim/check.hpp"
#include "sim/scenario/tape.hpp"

namespace ranksim::fuzz {

using scenario::Part;
using scenario::Tape;

struct LayoutLimits {
  RankRange ranks{1, 8};
  std::size_t most_rows = SIZE_MAX;  // of all ranks together
};

// Told of a layout as it is drawn. It draws the content from the same tape, so that deleting a
// row's choices deletes its values with it.
class LayoutContent {
 public:
  virtual ~LayoutContent() = default;

  virtual void begin_rank() = 0;
  virtual void begin_batch() = 0;
  virtual void add_row() = 0;
  virtual void end_batch() {}
  virtual void end_rank() {}
};

// Draws ranks, their batches and their rows. It leans toward what breaks real code: ranks with no
// batch, fewer rows than ranks, sizes that divide exactly or are one off, batches of one, empty
// batches, unequal batch counts and heavy skew.
void draw_layout(Tape& tape, const LayoutLimits& limits, LayoutContent& content);

// By rank and batch, the rows of a dataset that each gets. No row is given twice, and a layout
// shrinks toward the dataset's first rows. `begin_batch` may draw what else a batch has.
using RowLayout = std::vector<std::vector<std::vector<std::size_t>>>;
[[nodiscard]] RowLayout draw_row_layout(Tape& tape, RankRange ranks, std::size_t dataset_rows,
                                        const std::function<void()>& begin_batch = {});

}  // namespace ranksim::fuzz
