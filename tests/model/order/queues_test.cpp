#include "sim/model/world.hpp"
#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Queues, ChainedCallsOnOneBufferSeeEachOthersResultsExceptOnGloo) {
  for (const bool wait_in_order : {false, true}) {
    const auto body = [&](Comm& comm) {
      Ints data{1, comm.rank()};
      Ints gathered(2);
      Work whole = comm.async().all_reduce(data);
      const Work part = comm.async().all_reduce(data[0]);
      const Work again = comm.async().all_reduce(data);
      if (wait_in_order) whole.wait();
      comm.all_gather(data[static_cast<std::size_t>(comm.rank())], gathered);
      return gathered;
    };
    EXPECT_THAT(returned(run_any_order(2, body)), Each(ElementsAre(8, 2)));
    EXPECT_THAT(run_any_order(2, body, kGloo), HasFinding(FindingKind::buffer_race));
  }
}

TEST(Queues, CollectivesThatOnlySomeRanksGroupGetAWarningUnderTheNcclRules) {
  const auto body = [](Comm& comm) {
    Ints values{1, 2};
    const auto both = [&] {
      for (int& value : values) comm.all_reduce(value);
    };
    if (comm.rank() == 0) {
      comm.grouped(both);
    } else {
      both();
    }
  };
  EXPECT_THAT(run_any_order(2, body).findings,
              ElementsAre(::testing::Field(&Finding::kind, FindingKind::order_mismatch)));
  EXPECT_TRUE(run_any_order(2, body, kGloo).findings.empty());
}

TEST(Queues, OnGlooOnlyABarrierCoversEarlierCalls) {
  const auto body = [](Comm& comm) {
    Ints values{1, 10, 100};
    const Work first = comm.async().all_reduce(values[0]);
    Work second = comm.async().all_reduce(values[1]);
    const Work third = comm.async().all_reduce(values[2]);
    second.wait();
    int other = 0;
    comm.all_reduce(other);
    const Ints early = values;
    comm.barrier();
    return Ints{early[0], early[1], early[2], values[0], values[2]};
  };
  EXPECT_THAT(returned(run_any_order(2, body, kGloo)), Each(ElementsAre(1, 20, 100, 2, 200)));
  EXPECT_THAT(returned(run_any_order(2, body)), Each(ElementsAre(2, 20, 200, 2, 200)));
}

TEST(Queues, AResultArrivesOnlyWithTheWait) {
  const auto body = [](Comm& comm) {
    Comm twin = comm.split(0).value();
    int value = 1;
    Work work = comm.async().all_reduce(value);
    twin.barrier();
    const int early = value;
    work.wait();
    return Ints{early, value};
  };
  EXPECT_THAT(returned(run_any_order(3, body, kGloo)), Each(ElementsAre(1, 3)));
}

TEST(Queues, APollingLoopEndsOnceThePeersHavePosted) {
  const auto body = [](Comm& comm) {
    int value = 1;
    Work work = comm.async().all_reduce(value);
    while (!work.test()) {
    }
    return value;
  };
  EXPECT_THAT(returned(run(3, body)), Each(ElementsAre(3)));
}

TEST(Queues, NestedGroupsStartAtTheOutermostEndAndProgressTogether) {
  const auto ring = [](Comm& comm) {
    const int mine = comm.rank() + 5;
    int previous = 0;
    int total = 1;
    comm.grouped([&] {
      comm.grouped([&] { comm.send(mine, (comm.rank() + 1) % comm.size()); });
      comm.all_reduce(total);
      comm.recv(previous, (comm.rank() + comm.size() - 1) % comm.size());
    });
    return Ints{previous, total};
  };
  EXPECT_EQ(returned(run_any_order(3, ring)), (NumbersByRank{{7, 3}, {5, 3}, {6, 3}}));
  EXPECT_EQ(returned(run_any_order(1, ring)), (NumbersByRank{{5, 1}}));
}

TEST(Queues, CollectivesKeepTheirOrderInsideAGroup) {
  const Outcome outcome = run_any_order(2, [](Comm& comm) {
    int value = 0;
    comm.grouped([&] {
      if (comm.rank() == 0) comm.barrier(at(1));
      comm.all_reduce(value, Op::sum, at(2));
      if (comm.rank() == 1) comm.barrier(at(3));
    });
  });
  EXPECT_EQ(digest(outcome), "order_mismatch 0@1 1@2");
}

TEST(Queues, GroupStartsAndEndsMustPairUp) {
  model::World world({.ranks = 2});
  world.group_start(0, at(1));
  world.finish(0);
  world.group_end(1, at(2));
  EXPECT_EQ(world.status(1), model::Status::parked);
  Outcome outcome;
  world.diagnose(outcome);
  ASSERT_EQ(digest(outcome), "invalid_call 0@1 1@2");
  EXPECT_THAT(outcome.findings[0].sides[0].note, HasSubstr("still open"));
  EXPECT_THAT(outcome.findings[0].sides[1].note, HasSubstr("had not started"));
}

TEST(Queues, AnInnerGroupThatThrowsDropsOnlyItsOwnCalls) {
  const auto body = [](Comm& comm) {
    int kept = 1;
    comm.grouped([&] {
      comm.all_reduce(kept);
      try {
        comm.grouped([&] {
          Ints gone(100, 1);
          comm.all_reduce(gone);
          throw std::runtime_error("handled");
        });
      } catch (const std::runtime_error&) {
        const Ints reuses_the_memory(100, 2);
      }
    });
    return kept;
  };
  EXPECT_EQ(returned(run_any_order(2, body)), (NumbersByRank{{2}, {2}}));
}

TEST(Queues, TheScheduleDoesNotChooseAmongWarningsOfOneLine) {
  const auto body = [](Comm& comm) {
    std::vector<Tensor> data{Tensor::zeros({4}), Tensor::zeros({6})};
    if (comm.rank() == 1) data = {Tensor::zeros({2, 2}), Tensor::zeros({2, 3})};
    comm.grouped([&] {
      for (const int tag : {comm.rank(), 1 - comm.rank()}) {
        Tensor& each = data[static_cast<std::size_t>(tag)];
        if (comm.rank() == 0) comm.send(each, {1, tag}, at(1));
        if (comm.rank() == 1) comm.recv(each, {0, tag}, at(2));
      }
    });
  };
  EXPECT_EQ(digest(run_any_order(2, body, kGloo)), "warning shape_mismatch 0@1 1@2");
}

}  // namespace
}  // namespace ranksim::test
