#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Groups, SplitOrdersEachColorByKeyAndThenByRank) {
  const auto body = [](Comm& comm) {
    auto part = comm.split(comm.rank() == 5 ? kNoGroup : comm.rank() % 2, comm.rank() == 0 ? 1 : 0);
    if (!part) return Ints{};
    Ints members(static_cast<std::size_t>(part->size()));
    part->all_gather(comm.rank(), members);
    return members;
  };
  EXPECT_EQ(returned(run_any_order(6, body)),
            (NumbersByRank{{2, 4, 0}, {1, 3}, {2, 4, 0}, {1, 3}, {2, 4, 0}, {}}));
}

TEST(Groups, NewGroupSortsItsRanksAndRootsAreLocal) {
  const auto body = [](Comm& comm) {
    int value = comm.rank();
    if (auto pair = comm.new_group({3, 1})) pair->broadcast(value, 1);
    return value;
  };
  EXPECT_EQ(returned(run_any_order(4, body)), (NumbersByRank{{0}, {3}, {2}, {3}}));
}

TEST(Groups, AReportGivesWorldRanksAndTheGroupsName) {
  const Outcome outcome = run_any_order(4, [](Comm& comm) {
    int value = 0;
    if (auto top = comm.new_group({2, 3}, "top")) top->broadcast(value, top->rank(), at(5));
    comm.barrier();
  });
  ASSERT_EQ(digest(outcome), "root_mismatch 2@5 3@5");
  EXPECT_THAT(first_message(outcome), HasSubstr("call 1 on group top"));
  EXPECT_EQ(outcome.findings[0].sides[1].arguments, "root 3");
  ASSERT_EQ(outcome.blocked.size(), 1U);
  EXPECT_EQ(outcome.blocked[0].ranks, (Ints{0, 1}));
}

}  // namespace
}  // namespace ranksim::test
