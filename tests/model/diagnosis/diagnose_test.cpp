#include "sim/model/history.hpp"
#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Diagnose, FaultsComeFirstThenMismatchesMissingRanksDeadlocksAndWarnings) {
  const Outcome outcome = run_any_order(7, [](Comm& comm) {
    int value = comm.rank() == 0 ? 1 : 0;
    comm.all_reduce(value, Op::avg, at(9));
    switch (comm.rank()) {
      case 0: return comm.send(value, 1, at(1));
      case 1: return comm.send(value, 0, at(1));
      case 2: return comm.send(value, 3, at(2));
      case 4: return comm.send(1.0, 5, at(3));
      case 5: comm.recv(value, 4, at(4)); return;
      case 6: throw Error("no rows", at(5));
      default: return;
    }
  });
  EXPECT_EQ(digest(outcome),
            "rank_error 6@5; dtype_mismatch 4@3 5@4; missing_rank 2@2 3@9; deadlock 0@1 1@1; "
            "warning numeric_loss 0-6@9");
}

TEST(Diagnose, AnExtraCallThatLooksLikeTheNextIsNamedBesideItsLateSymptom) {
  const auto logging_on_rank_zero = [](int steps) {
    return digest(run_any_order(3, [steps](Comm& comm) {
      float value = 1;
      if (comm.rank() == 0) comm.all_reduce(value, Op::max, at(1));
      for (int step = 0; step < steps; ++step) comm.all_reduce(value, Op::max, at(2));
    }));
  };
  EXPECT_EQ(logging_on_rank_zero(50), "missing_rank 0@2 1-2@2; warning order_mismatch 0@1 1@2");
  EXPECT_EQ(logging_on_rank_zero(0), "missing_rank 0@1 1-2");
}

TEST(Diagnose, BranchesForTheRootAndTheRestAreNotBlamedForALaterError) {
  const Outcome outcome = run_any_order(2, [](Comm& comm) {
    float value = 1;
    for (const int root : {0, 1}) comm.broadcast(value, root, at(comm.rank() == root ? 1 : 2));
    if (comm.rank() == 0) comm.barrier(at(3));
  });
  EXPECT_EQ(digest(outcome), "missing_rank 0@3 1@1");
}

TEST(Diagnose, OneFaultInManyGroupsIsOneFinding) {
  const Outcome outcome = run_any_order(8, [](Comm& comm) {
    Comm pair = comm.split(comm.rank() / 2).value();
    int value = 0;
    pair.broadcast(value, pair.rank(), at(1));
  });
  ASSERT_EQ(digest(outcome), "root_mismatch 0@1 1@1");
  EXPECT_THAT(outcome.findings[0].notes[0], HasSubstr("ranks 2-7"));
}

TEST(Diagnose, TheScheduleDoesNotPickWhichOfTwoBadMessagesIsShown) {
  const Body body = [](Comm& comm) {
    const Numbers sent{1, 2};
    Ints got(2);
    std::vector<Work> works;
    for (int i = 0; i < 2; ++i) {
      const auto slot = static_cast<std::size_t>(i);
      works.push_back(comm.rank() == 0 ? comm.async().send(sent[slot], {1, i}, at(1))
                                       : comm.async().recv(got[slot], {0, 1 - i}, at(2)));
    }
    for (Work& work : works) work.wait();
  };
  EXPECT_THAT(run_any_order(2, body, kGloo), HasFinding(FindingKind::dtype_mismatch));
}

TEST(Diagnose, OnlyTheLastFewCallsAreKeptAndALoopIsOneOfThem) {
  const Outcome outcome = run(3, [](Comm& comm) {
    for (int line = 1; line <= 100; ++line) comm.barrier(at(line));
    for (int step = 0; step < 50; ++step) comm.barrier(at(200));
    if (comm.rank() == 0) comm.barrier(at(300));
  });
  ASSERT_EQ(outcome.recent_calls.size(), 2U);
  const detail::Lane& lane = outcome.recent_calls[1];
  EXPECT_EQ(lane.ranks, (Ints{1, 2}));
  ASSERT_EQ(lane.steps.size(), model::History::kCapacity);
  EXPECT_EQ(lane.steps[lane.steps.size() - 2].call.stack[0].line, 100);
  EXPECT_EQ(lane.steps.back().times, 50U);
}

}  // namespace
}  // namespace ranksim::test
