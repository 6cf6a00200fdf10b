#include "sim/model/rank_text.hpp"

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(RankText, FoldsRunsIntoRanges) {
  EXPECT_EQ(model::format_ranks({}), "");
  EXPECT_EQ(model::format_ranks(model::sorted({7, 3, 0, 2, 4, 3})), "0,2-4,7");
  EXPECT_EQ(model::name_ranks(Ints{3}), "rank 3");
  EXPECT_EQ(model::name_ranks(Ints{3, 4}), "ranks 3-4");
}

TEST(RankText, CutsALongListButKeepsItsEndsAndCount) {
  Ints even;
  for (int rank = 0; rank < 4096; rank += 2) even.push_back(rank);
  EXPECT_EQ(model::brief_ranks(even), "0,2,4,6,8,...,4094 (2048 ranks)");
}

TEST(RankText, CountsTakeThePlural) {
  EXPECT_EQ(model::count_of(1, "row"), "1 row");
  EXPECT_EQ(model::count_of(0, "row"), "0 rows");
  EXPECT_EQ(model::count_of(2, "batch"), "2 batches");
}

}  // namespace
}  // namespace ranksim::test
