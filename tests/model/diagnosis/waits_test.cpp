#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Waits, RanksThatEndEarlyAreMissingAtTheirLastCall) {
  const Outcome outcome = run_any_order(4, [](Comm& comm) {
    comm.barrier(at(1));
    if (comm.rank() < 2) comm.barrier(at(2));
  });
  EXPECT_EQ(digest(outcome), "missing_rank 0-1@2 2-3@1");
  EXPECT_THAT(first_message(outcome), HasSubstr("ranks 2-3 ended without calling barrier (call 2"));
}

TEST(Waits, ASendOrRecvWhosePeerEndedIsAMissingRank) {
  const Body lone_send = [](Comm& comm) {
    if (comm.rank() == 1) comm.send(1, 0, at(1));
  };
  const Body lone_recv = [](Comm& comm) {
    int value = 0;
    if (comm.rank() == 0) comm.recv(value, kAnySource, at(1));
  };
  EXPECT_EQ(digest(run_any_order(3, lone_send)), "missing_rank 0 1@1");
  EXPECT_EQ(digest(run_any_order(3, lone_recv, kGloo)), "missing_rank 0@1 1-2");
}

TEST(Waits, ARankThatRaisedIsNotAlsoMissing) {
  const Outcome outcome = run_any_order(3, [](Comm& comm) {
    if (comm.rank() == 2) throw Error("no rows", at(8));
    comm.barrier();
  });
  EXPECT_EQ(digest(outcome), "rank_error 2@8");
  ASSERT_EQ(outcome.blocked.size(), 1U);
  EXPECT_EQ(outcome.blocked[0].ranks, (Ints{0, 1}));
}

TEST(Waits, ASendAndRecvThatMissEachOtherAreToldWhy) {
  const auto advice = [](bool by_group) {
    const Outcome outcome = run_any_order(
        2,
        [by_group](Comm& comm) {
          Comm pair = comm.split(0).value();
          int value = 0;
          if (comm.rank() == 0) return (by_group ? pair : comm).send(value, {1, by_group ? 0 : 7});
          comm.recv(value, 0);
        },
        kGloo);
    return outcome.findings.at(0).notes.back();
  };
  EXPECT_THAT(advice(false), HasSubstr("send has tag 7 and the recv tag 0"));
  EXPECT_THAT(advice(true), HasSubstr("send is on group {0-1} and the recv on group world"));
}

TEST(Waits, ADeadlockListsItsCycleEdgeByEdgeAndLeavesOutBystanders) {
  const Outcome outcome = run_any_order(4, [](Comm& comm) {
    const int next[] = {3, 3, 1, 2};
    comm.send(1, next[comm.rank()], at(1));
  });
  ASSERT_EQ(digest(outcome), "deadlock 1@1 3@1 2@1");
  std::vector<std::string> edges;
  for (const Side& side : outcome.findings[0].sides) edges.push_back(side.note);
  EXPECT_THAT(edges, ElementsAre("waits for rank 3", "waits for rank 2", "waits for rank 1"));
  ASSERT_EQ(outcome.blocked.size(), 1U);
  EXPECT_EQ(outcome.blocked[0].ranks, Ints{0});
}

TEST(Waits, CrossedGroupsDeadlockUnlessGlooQueuesThemApart) {
  const Body crossed = [](Comm& comm) {
    const Comm twin = comm.split(0).value();
    const Work first = (comm.rank() == 0 ? comm : twin).async().barrier(at(1));
    const Work second = (comm.rank() == 0 ? twin : comm).async().barrier(at(2));
  };
  EXPECT_EQ(digest(run_any_order(2, crossed)), "deadlock 0@1 1@1");
  EXPECT_EQ(digest(run_any_order(2, crossed, kGloo)), "");
}

// Rank 0 takes a message from anyone and passes it to rank 1. Rank 2 would send it.
Outcome relay_after(Body before) {
  const auto body = [&](Comm& comm) {
    int value = 0;
    if (comm.rank() >= 2) before(comm);
    if (comm.rank() == 2) comm.send(value, 0);
    if (comm.rank() < 2) comm.recv(value, comm.rank() == 0 ? kAnySource : 0, at(1));
    if (comm.rank() == 0) comm.send(value, 1);
  };
  return run_any_order(4, body, kGloo);
}

TEST(Waits, AnAnySourceRecvIsInNoDeadlockWhileAnotherFaultHoldsUpASender) {
  const Body mismatch = [](Comm& comm) {
    int value = 0;
    if (comm.rank() == 2) comm.recv(value, 3, at(2));
    if (comm.rank() == 3) comm.send(1.0, 2, at(3));
  };
  const Body missing = [](Comm& comm) {
    if (comm.rank() == 2) comm.send(1, 3, at(2));
  };
  const Body cycle = [](Comm& comm) { comm.send(1, 5 - comm.rank(), at(2)); };
  EXPECT_EQ(digest(relay_after([](Comm&) {})), "");
  EXPECT_EQ(digest(relay_after(cycle)), "deadlock 2@2 3@2");
  EXPECT_EQ(digest(relay_after(mismatch)), "dtype_mismatch 2@2 3@3");
  EXPECT_EQ(digest(relay_after(missing)), "missing_rank 2@2 3");
}

TEST(Waits, AnAnySourceRecvThatNobodyCanAnswerIsADeadlock) {
  const Body body = [](Comm& comm) {
    int value = 0;
    if (comm.rank() < 2) comm.recv(value, kAnySource, at(1));
  };
  EXPECT_EQ(digest(run_any_order(3, body, kGloo)), "deadlock 0@1 1@1");
}

}  // namespace
}  // namespace ranksim::test
