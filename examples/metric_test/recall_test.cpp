#include "recall.hpp"

#include <ranksim/gtest.hpp>

TEST(Recall, HangsWhenARankHasNoPositives) {
  EXPECT_THAT(ranksim::check(recall_scenario()),
              ranksim::HasFinding(ranksim::FindingKind::missing_rank));
}

TEST(Recall, SurvivesAnyShardingOnceFixed) {
  EXPECT_THAT(ranksim::check(recall_scenario().fixed_twin()), ranksim::IsClean());
}

TEST(Recall, SurvivesOneGivenSharding) {
  EXPECT_THAT(ranksim::run(recall_scenario().fixed_twin(), {.shards = "8,,4+4"}),
              ranksim::IsClean());
}
