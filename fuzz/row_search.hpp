#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "fuzz/layouts.hpp"
#include "ranksim/outcome.hpp"

// The search over a dataset that lies elsewhere, as a Python function's does. Cases hold row
// indices.
namespace ranksim::fuzz {

struct RowSpace {
  LayoutLimits limits;              // whose most rows are the dataset's
  std::uint64_t presentations = 1;  // of a batch's values; the first is as they were given
  bool presents_by_rank = false;    // or else by batch
  std::uint64_t life_cycles = 1;
  std::uint64_t seed = 0;
};

struct RowBatch {
  std::vector<RowSpan> rows;
  std::uint64_t presentation = 0;
  bool second_round = false;  // in a life cycle that has two
};

struct RowCase {
  std::vector<std::vector<RowBatch>> shards;
  std::uint64_t life_cycle = 0;
  std::uint64_t seed = 0;
  std::uint64_t sum_order = 0;
};

struct RowSearch {
  Outcome outcome;                // of the first failing case, or else of the whole search
  std::vector<RowCase> failures;  // that case, and then ever smaller ones; empty if there was none
};

enum class Purpose : std::uint8_t { search, shrink, recall };

// Takes a few cases, which it may run side by side. Each has a row. It may answer for the first few
// alone, and for none to end the search. Only the search's own cases need a full effort.
using RowJudge = std::function<std::vector<Outcome>(const std::vector<RowCase>&, Purpose)>;

// Some of the cases have all the rows.
[[nodiscard]] RowSearch search_rows(const RowSpace& space, std::uint64_t cases,
                                    const RowJudge& judge);

// For the outcome of a failing case, with its shards. It is in step if all ranks have equally
// many batches before each compute.
[[nodiscard]] std::optional<AlsoWith> try_narrower_layouts(const RowSpace& space,
                                                           const Outcome& failing, bool is_in_step,
                                                           const RowJudge& judge);

}  // namespace ranksim::fuzz
