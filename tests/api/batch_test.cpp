#include <stdexcept>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Batch, GivesItsColumnsByName) {
  const Batch batch{Column("hit", {1, 0}).as(numpy_type(DType::boolean)), {"task", {"a", "b"}}};
  EXPECT_EQ(batch.size(), 2U);
  EXPECT_EQ(batch.column<double>("hit"), (Numbers{1, 0}));
  EXPECT_EQ(batch.scalars("hit")[0].type(), numpy_type(DType::boolean));
  EXPECT_EQ(batch.keys("task")[1], "b");
  EXPECT_THROW((void)batch.scalars("task"), std::invalid_argument);
  EXPECT_THROW((void)batch.keys("hit"), std::invalid_argument);
  EXPECT_THROW((void)batch.scalars("loss"), std::out_of_range);
}

TEST(Batch, RefusesColumnsOfUnequalLength) {
  EXPECT_THROW((Batch{{"a", {1, 2}}, {"b", {1}}}), InputError);
}

TEST(Shard, CountsBatchesAndRowsAndGivesParameters) {
  const std::vector<Batch> batches{Batch{{"x", {1, 2, 3}}}, Batch()};
  const Parameters parameters{{"steps", 4}};
  const Shard shard(batches, parameters);
  EXPECT_EQ(shard.size(), 2U);
  EXPECT_EQ(shard.rows(), 3U);
  EXPECT_TRUE(shard[1].empty());
  EXPECT_EQ(shard.parameter<int>("steps"), 4);
  EXPECT_THROW((void)shard[2], std::out_of_range);
  EXPECT_THROW((void)shard.parameter<int>("rate"), std::out_of_range);
}

}  // namespace
}  // namespace ranksim::test
