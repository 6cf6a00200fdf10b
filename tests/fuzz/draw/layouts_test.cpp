#include "fuzz/draw/layouts.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "ranksim/gtest.hpp"

namespace ranksim::fuzz {
namespace {

TEST(Layouts, EachShapeThatBreaksCodeTurnsUpOften) {
  constexpr int kDraws = 4000;
  std::map<std::string, int> hits;
  Tape tape;
  for (std::uint64_t seed = 0; seed < kDraws; ++seed) {
    tape.start_fresh(seed);
    const Layout layout = sizes_of(draw_row_layout(tape, {{1, 8}, 1000}));
    const std::size_t ranks = layout.size();
    ++hits["ranks " + std::to_string(ranks)];
    if (ranks < 3) continue;
    std::vector<std::size_t> rows;
    std::set<std::size_t> batch_counts;
    std::set<std::size_t> batch_sizes;
    for (const auto& shard : layout) {
      rows.push_back(0);
      if (!shard.empty()) batch_counts.insert(shard.size());
      for (const std::size_t size : shard) {
        rows.back() += size;
        batch_sizes.insert(size);
      }
    }
    const std::size_t total = std::accumulate(rows.begin(), rows.end(), std::size_t{0});
    const auto empty = static_cast<std::size_t>(std::count(rows.begin(), rows.end(), 0));
    const auto count = [&](const char* shape, bool hit) { hits[shape] += hit ? 1 : 0; };
    count("only the first empty", empty == 1 && layout.front().empty());
    count("only the last empty", empty == 1 && layout.back().empty());
    count("the first two empty", layout[0].empty() && layout[1].empty());
    count("all but one empty", empty == ranks - 1);
    count("fewer rows than ranks", total < ranks);
    count("divisible", empty == 0 && total % ranks == 0);
    count("one over", empty == 0 && total % ranks == 1);
    count("one short", empty == 0 && total % ranks == ranks - 1);
    count("batches of one", batch_sizes == std::set<std::size_t>{1} && total > ranks);
    count("an empty batch", batch_sizes.contains(0));
    count("unequal batch counts", batch_counts.size() > 1);
    count("heavy skew", total > 12 && *std::max_element(rows.begin(), rows.end()) * 3 > total * 2);
  }
  EXPECT_EQ(hits.size(), 20U);
  for (const auto& [shape, times] : hits) EXPECT_GT(times, kDraws / 50) << shape;
}

std::vector<std::size_t> rows_in(const RowLayout& layout) {
  std::vector<std::size_t> rows;
  for (const auto& shard : layout) {
    for (const auto& batch : shard) {
      for (const RowSpan span : batch) {
        for (std::size_t row = span.begin; row < span.end; ++row) rows.push_back(row);
      }
    }
  }
  return rows;
}

TEST(Layouts, RowsOfADatasetAreGivenAtMostOnceWhateverTheSource) {
  Tape tape;
  for (std::uint64_t seed = 0; seed < 900; ++seed) {
    Rng rng(seed);
    std::vector<std::uint8_t> bytes(rng.below(200));
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(rng.next());
    std::vector<std::uint64_t> edited(bytes.size());
    for (std::uint64_t& value : edited) value = rng.below(5);
    seed % 3 == 0   ? tape.start_fresh(seed)
    : seed % 3 == 1 ? tape.start_bytes(bytes)
                    : tape.start_replay(edited);
    const LayoutLimits limits{{2, 4, 8}, seed % 7 * 3};
    const RowLayout layout = draw_row_layout(tape, limits);
    EXPECT_THAT(layout.size(), ::testing::AnyOf(2, 4, 8));
    std::set<std::size_t> seen;
    for (const std::size_t row : rows_in(layout))
      EXPECT_TRUE(row < limits.most_rows && seen.insert(row).second);

    std::vector<std::uint64_t> recorded;
    for (const auto& choice : tape.recording().choices) recorded.push_back(choice.value);
    tape.start_replay(recorded);
    const RowLayout again = draw_row_layout(tape, limits);
    EXPECT_EQ(sizes_of(again), sizes_of(layout));
    EXPECT_EQ(rows_in(again), rows_in(layout));
  }
}

TEST(Layouts, ALargeCaseHasAllRowsInOrderOnSeveralRanksAndTakesFewChoices) {
  Tape tape;
  for (const std::size_t rows : {std::size_t{2}, std::size_t{24}, std::size_t{100003}}) {
    std::vector<std::size_t> all(rows);
    std::iota(all.begin(), all.end(), 0);
    for (std::uint64_t turn = 0; turn < 10; ++turn) {
      tape.start_fresh(turn);
      const RowLayout layout = draw_row_layout(tape, {{1, 4}, rows}, LargeCase{rows, turn});
      EXPECT_GT(layout.size(), 1U);
      EXPECT_EQ(rows_in(layout), all);
      EXPECT_LT(tape.recording().choices.size(), 2000U);
    }
  }
}

TEST(Layouts, NarrowerOnesGiveOnlyWhatTheyAllowAndNotAlwaysLess) {
  Tape tape;
  int with_unequal_batches = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const auto draw = [&](Layouts layouts, bool empty_batches) {
      tape.start_fresh(seed);
      return sizes_of(draw_row_layout(tape, {{2, 4}, 24, layouts, empty_batches}));
    };
    EXPECT_TRUE(fits(draw(Layouts::equal_batches, true), Layouts::equal_batches));
    EXPECT_TRUE(fits(draw(Layouts::equal_steps, true), Layouts::equal_steps));
    with_unequal_batches += fits(draw(Layouts::equal_steps, true), Layouts::equal_batches) ? 0 : 1;
    EXPECT_THAT(draw(Layouts::any, false), ::testing::Each(::testing::Each(::testing::Gt(0))));
  }
  EXPECT_GT(with_unequal_batches, 150);
  EXPECT_FALSE(fits({{2, 1}, {2}}, Layouts::equal_steps));
  EXPECT_FALSE(fits({{2, 0}, {2, 0}}, Layouts::equal_steps));
  EXPECT_FALSE(fits({{}, {}}, Layouts::equal_steps));
  EXPECT_FALSE(fits({{2, 1}, {1, 2}}, Layouts::equal_batches));
  EXPECT_TRUE(fits({{2, 1}, {2, 1}}, Layouts::equal_batches));
}

}  // namespace
}  // namespace ranksim::fuzz
