#include "fuzz/layouts.hpp"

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
    const RowLayout layout = draw_row_layout(tape, {1, 8}, 1000);
    const std::size_t ranks = layout.size();
    ++hits["ranks " + std::to_string(ranks)];
    if (ranks < 3) continue;
    std::vector<std::size_t> rows;
    std::set<std::size_t> batch_counts;
    std::set<std::size_t> batch_sizes;
    for (const auto& shard : layout) {
      rows.push_back(0);
      if (!shard.empty()) batch_counts.insert(shard.size());
      for (const auto& batch : shard) {
        rows.back() += batch.size();
        batch_sizes.insert(batch.size());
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

TEST(Layouts, RowsOfADatasetAreGivenAtMostOnceWhateverTheSource) {
  Tape tape;
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    Rng rng(seed);
    std::vector<std::uint8_t> bytes(rng.below(200));
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(rng.next());
    seed % 2 == 0 ? tape.start_fresh(seed) : tape.start_bytes(bytes);
    const std::size_t dataset_rows = seed % 7;
    const RowLayout layout = draw_row_layout(tape, {2, 4}, dataset_rows);
    EXPECT_THAT(layout.size(), ::testing::AnyOf(2, 3, 4));
    std::set<std::size_t> seen;
    for (const auto& shard : layout) {
      for (const auto& batch : shard) {
        for (const std::size_t row : batch)
          EXPECT_TRUE(row < dataset_rows && seen.insert(row).second);
      }
    }

    std::vector<std::uint64_t> recorded;
    for (const auto& choice : tape.recording().choices) recorded.push_back(choice.value);
    tape.start_replay(recorded);
    EXPECT_EQ(draw_row_layout(tape, {2, 4}, dataset_rows), layout);
  }
}

}  // namespace
}  // namespace ranksim::fuzz
