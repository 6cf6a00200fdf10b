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
  RankRange ranks;
  std::size_t rows = 0;
  std::uint64_t presentations = 1;  // of a batch's values; the first is as they were given
  std::uint64_t life_cycles = 1;    // the first has one round, and the others two
};

struct RowBatch {
  std::vector<std::size_t> rows;
  std::uint64_t presentation = 0;
  bool second_round = false;
};

struct RowCase {
  std::vector<std::vector<RowBatch>> shards;
  std::uint64_t life_cycle = 0;
  std::uint64_t seed = 0;
  std::uint64_t sum_order = 0;
};

[[nodiscard]] RowCase draw_row_case(Tape& tape, const RowSpace& space);

struct RowSearch {
  Outcome outcome;                // of the smallest failing case, or else of the whole search
  std::vector<RowCase> failures;  // the smallest and the first; empty if there was none
};

// Takes a few cases, which it may run side by side. Each has a row.
using RowJudge = std::function<std::vector<Outcome>(const std::vector<RowCase>&)>;

[[nodiscard]] RowSearch search_rows(const RowSpace& space, std::uint64_t seed, std::uint64_t cases,
                                    const RowJudge& judge);

}  // namespace ranksim::fuzz
