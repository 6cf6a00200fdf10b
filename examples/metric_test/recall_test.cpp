#include "recall.hpp"

#include <ranksim/gtest.hpp>

// Eight rows for rank 0, no batch for rank 1, and two batches for rank 2.
const ranksim::RunOptions kUneven{.shards = "8,,4+4"};

TEST(Recall, HangsWhenARankHasNoPositives) {
  EXPECT_THAT(ranksim::run(recall_scenario(), kUneven),
              ranksim::HasFinding(ranksim::FindingKind::missing_rank));
}

TEST(Recall, IsRightOnceFixed) {
  EXPECT_THAT(ranksim::run(recall_scenario().fixed_twin(), kUneven), ranksim::IsClean());
}
