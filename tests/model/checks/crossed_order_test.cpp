#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

// The findings when each of two ranks sums at its own lines, in order.
std::string sums_at(const std::array<Ints, 2>& lines, bool labelled = false) {
  return digest(run_any_order(2, [&](Comm& comm) {
    int turn = 0;
    for (const int line : lines.at(static_cast<std::size_t>(comm.rank()))) {
      double value = ++turn;
      comm.all_reduce(value, Op::sum, {labelled ? std::to_string(turn) : "", at(line)});
    }
  }));
}

TEST(CrossedOrder, DifferentLinesAreLegalAndTheSameInAnotherOrderAWarningUnlessLabelsDecide) {
  EXPECT_EQ(sums_at({{{1}, {2}}}), "");
  EXPECT_EQ(sums_at({{{1, 2}, {3, 4}}}), "");
  EXPECT_EQ(sums_at({{{1, 2}, {2, 1}}}), "warning order_mismatch 0@1 1@2");
  EXPECT_EQ(sums_at({{{1, 2, 3}, {2, 3, 1}}}), "warning order_mismatch 0@1 1@2");
  EXPECT_EQ(sums_at({{{1, 2, 3, 4}, {2, 1, 4, 3}}}),
            "warning order_mismatch 0@1 1@2; warning order_mismatch 0@3 1@4");
  EXPECT_EQ(sums_at({{{1, 2}, {2, 1}}}, true), "");
}

TEST(CrossedOrder, RanksThatTakeTurnsToContributeAreNotSuspectedOfASwap) {
  const auto body = [](Comm& comm) {
    for (int turn = 0; turn < comm.size(); ++turn) {
      int value = comm.rank() == turn ? 1 : 0;
      comm.all_reduce(value, Op::sum, at(comm.rank() == turn ? 1 : 2));
    }
  };
  EXPECT_EQ(digest(run(2, body)), "");
}

}  // namespace
}  // namespace ranksim::test
