#include "sim/cases/example.hpp"

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

using cases::Layout;

// Each rank returns its rows.
Scenario echo() {
  const auto body = [](Comm&, const Shard& shard) {
    NumbersByRank batches;
    for (const Batch& batch : shard) batches.push_back(batch.column<double>("x"));
    return batches;
  };
  return Scenario("echo", body).column("x", integers(1, 100)).result_on(ResultOn::none);
}

TEST(Example, ALayoutTellsNoBatchFromAnEmptyOne) {
  EXPECT_EQ(cases::parse_layout("2+3,,0"), (Layout{{2, 3}, {}, {0}}));
  EXPECT_EQ(cases::parse_layout(" 1 + 2 , "), (Layout{{1, 2}, {}}));
  EXPECT_EQ(cases::parse_layout(""), Layout(1));
  for (const char* bad : {"x", "1+", "+1", "-1", "1.5", "1 2", "99999999999999999999999"}) {
    EXPECT_THROW((void)cases::parse_layout(bad), InputError) << bad;
  }
}

TEST(Example, IsRepeatedOrCutToTheRankCountAndFilledInTurn) {
  const Scenario given = echo().example("1+1,", {{"x", {1, 2, 3}}});
  const Outcome stretched = run(given, {.ranks = 5});
  EXPECT_EQ(stretched.shards, (Layout{{1, 1}, {}, {1, 1}, {}, {1, 1}}));
  EXPECT_EQ(returned(stretched), (NumbersByRank{{1, 2}, {}, {3, 1}, {}, {2, 3}}));
  EXPECT_EQ(returned(run(given, {.ranks = 1})), (NumbersByRank{{1, 2}}));
  EXPECT_EQ(returned(run(given, {.shards = ",4"})), (NumbersByRank{{}, {1, 2, 3, 1}}));
}

TEST(Example, WithoutRowsTheSeedDrawsThemFromTheColumn) {
  const auto rows = [](std::uint64_t seed) {
    return returned(run(echo(), {.shards = "50", .seed = seed}))[0];
  };
  EXPECT_THAT(rows(1), Each(testing::AllOf(testing::Ge(1), testing::Le(100))));
  EXPECT_EQ(rows(1), rows(1));
  EXPECT_NE(rows(1), rows(2));
}

TEST(Example, RefusesSizesThatCannotRun) {
  EXPECT_THROW((void)run(echo(), {.ranks = 0}), InputError);
  EXPECT_THROW((void)run(echo(), {.ranks = kMaxRanks + 1}), InputError);
  EXPECT_THROW((void)run(echo(), {.ranks = 3, .shards = "1,1"}), InputError);
  EXPECT_THROW((void)run(echo(), {.shards = "1000000000000000"}), InputError);
}

}  // namespace
}  // namespace ranksim::test
