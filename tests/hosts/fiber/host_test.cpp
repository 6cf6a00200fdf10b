#include "sim/hosts/fiber/host.hpp"

#include <cerrno>
#include <chrono>
#include <exception>
#include <functional>
#include <set>
#include <stdexcept>
#include <thread>

#include "ranksim/gtest.hpp"

namespace ranksim {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct OnExit {
  std::function<void()> action;
  ~OnExit() { action(); }
};

std::vector<int> order_of_arrival(std::uint64_t seed) {
  std::vector<int> order;
  const auto body = [&](Comm& comm) {
    order.push_back(comm.rank());
    comm.barrier();
    order.push_back(comm.rank());
  };
  EXPECT_THAT(run(4, body, {.seed = seed}), IsClean());
  return order;
}

// Rank 0 returns, so the others are stuck in whatever they call.
template <class Body>
Outcome strand(Body body) {
  return run(3, [&](Comm& comm) {
    if (comm.rank() != 0) body(comm);
  });
}

TEST(Host, TheSeedAloneDecidesTheSchedule) {
  std::set<std::vector<int>> orders;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    EXPECT_EQ(order_of_arrival(seed), order_of_arrival(seed));
    orders.insert(order_of_arrival(seed));
  }
  EXPECT_GT(orders.size(), 25U);
}

TEST(Host, EachRankRethrowsItsOwnException) {
  const auto body = [](Comm& comm) {
    try {
      try {
        throw std::runtime_error(std::to_string(comm.rank()));
      } catch (...) {
        comm.barrier();
        throw;
      }
    } catch (const std::runtime_error& error) {
      EXPECT_EQ(error.what(), std::to_string(comm.rank()));
    }
  };
  for (std::uint64_t seed = 0; seed < 20; ++seed)
    EXPECT_THAT(run(4, body, {.seed = seed}), IsClean());
}

TEST(Host, ARankThatIsUnwindingDoesNotLookSoToItsPeers) {
  const auto body = [](Comm& comm) {
    if (comm.rank() != 0) {
      comm.barrier();
      EXPECT_EQ(std::uncaught_exceptions(), 0);
      return;
    }
    try {
      const OnExit sync{[&] { comm.barrier(); }};
      throw std::runtime_error("handled");
    } catch (const std::runtime_error&) {
      EXPECT_EQ(std::uncaught_exceptions(), 0);
    }
  };
  for (std::uint64_t seed = 0; seed < 8; ++seed)
    EXPECT_THAT(run(3, body, {.seed = seed}), IsClean());
}

TEST(Host, EachRankKeepsItsErrno) {
  EXPECT_THAT(run(4,
                  [](Comm& comm) {
                    errno = 100 + comm.rank();
                    comm.barrier();
                    const int after = errno;
                    EXPECT_EQ(after, 100 + comm.rank());
                  }),
              IsClean());
}

TEST(Host, StuckRanksAreUnwoundAndRunNoFurther) {
  int destroyed = 0;
  int continued = 0;
  EXPECT_THAT(strand([&](Comm& comm) {
                const OnExit count{[&] { ++destroyed; }};
                comm.barrier();
                ++continued;
              }),
              HasFinding(FindingKind::missing_rank));
  EXPECT_EQ(destroyed, 2);
  EXPECT_EQ(continued, 0);
}

TEST(Host, ARankThatSwallowsTheUnwindingIsUnwoundByItsNextCall) {
  int destroyed = 0;
  const Outcome outcome = strand([&](Comm& comm) {
    const OnExit count{[&] { ++destroyed; }};
    try {
      comm.barrier();
    } catch (...) {
      ADD_FAILURE() << "comes after the verdict, so it is no finding";
    }
    comm.barrier();
  });
  EXPECT_THAT(outcome, HasFinding(FindingKind::missing_rank));
  EXPECT_EQ(destroyed, 2);
}

TEST(Host, AnEndlessRetryLoopIsAbandonedAndItsFiberServesAgain) {
  const auto retry = [](Comm& comm) {
    const std::vector<int> owned(100);
    while (true) {
      try {
        return comm.barrier();
      } catch (...) {
        continue;
      }
    }
  };
  for (int round = 0; round < 3; ++round) {
    EXPECT_THAT(strand(retry), HasFinding(FindingKind::missing_rank));
    EXPECT_THAT(run(3, retry), IsClean());
  }
}

TEST(Host, ACallMadeWhileBeingUnwoundReturnsQuietly) {
  int destructors_finished = 0;
  EXPECT_THAT(strand([&](Comm& comm) {
                const OnExit sync{[&] {
                  comm.barrier();
                  ++destructors_finished;
                }};
                comm.barrier();
              }),
              HasFinding(FindingKind::missing_rank));
  EXPECT_EQ(destructors_finished, 2);
}

TEST(Host, ARankStuckInADestructorDoesNotEndTheProcess) {
  EXPECT_THAT(strand([](Comm& comm) { const OnExit sync{[&] { comm.barrier(); }}; }),
              HasFinding(FindingKind::missing_rank));
}

TEST(Host, NothingRunsAfterADroppedWorkThatNeverFinishes) {
  int continued = 0;
  EXPECT_THAT(strand([&](Comm& comm) {
                static_cast<void>(comm.async().barrier());
                ++continued;
              }),
              HasFinding(FindingKind::missing_rank));
  EXPECT_EQ(continued, 0);
}

TEST(Host, AnExceptionThatIsHeldUpInADestructorIsStillTheFirstCause) {
  const Outcome outcome = run(3, [](Comm& comm) {
    const OnExit sync{[&] { comm.barrier(); }};
    if (comm.rank() == 1) throw std::domain_error("no examples");
    int count = 1;
    comm.all_reduce(count);
  });
  ASSERT_THAT(outcome, HasFinding(FindingKind::rank_error));
  EXPECT_EQ(outcome.findings[0].message, "rank 1 raised std::domain_error: no examples");
}

TEST(Host, AnExceptionThatMeetsNoexceptIsARankError) {
  const Outcome outcome = run(2, [](Comm& comm) {
    {
      const OnExit check{[&] {
        if (comm.rank() == 1) throw std::length_error("late");
      }};
    }
    comm.barrier();
  });
  ASSERT_THAT(outcome, HasFinding(FindingKind::rank_error));
  EXPECT_THAT(outcome.findings[0].sides[0].ranks, ElementsAre(1));
}

TEST(Host, AFailedAssertionIsTheCauseAndTheHangItsConsequence) {
  int line = 0;
  const Outcome outcome = run(3, [&](Comm& comm) {
    line = __LINE__ + 1;
    ASSERT_NE(comm.rank(), 2);
    comm.barrier();
  });
  ASSERT_THAT(outcome, HasFinding(FindingKind::rank_error));
  EXPECT_EQ(outcome.findings.size(), 1U);
  EXPECT_THAT(outcome.findings[0].sides[0].ranks, ElementsAre(2));
  EXPECT_EQ(outcome.findings[0].sides[0].stack[0].line, line);
  EXPECT_THAT(outcome.blocked[0].ranks, ElementsAre(0, 1));
  EXPECT_THAT(::testing::PrintToString(outcome), HasSubstr("actual: 2 vs 2"));
}

TEST(Host, APollThatCanNeverSucceedCountsAsAWait) {
  const auto body = [](Comm& comm) {
    const int message = 1;
    Work work = comm.async().send(message, 1 - comm.rank());
    while (!work.test()) continue;
  };
  EXPECT_THAT(run(2, body, {.timeout_s = 1}), HasFinding(FindingKind::deadlock));
}

TEST(Host, AThreadEndsAlthoughItAbandonedFibers) {
  std::thread([] {
    EXPECT_THAT(strand([](Comm& comm) { const OnExit sync{[&] { comm.barrier(); }}; }),
                HasFinding(FindingKind::missing_rank));
  }).join();
}

TEST(Host, ThreadsRunSideBySide) {
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    threads.emplace_back([seed, expected = order_of_arrival(seed)] {
      for (int round = 0; round < 200; ++round) ASSERT_EQ(order_of_arrival(seed), expected);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(Host, AnotherRanksCommIsRefused) {
  std::optional<Comm> first;
  const Outcome outcome = run(2, [&](Comm& comm) {
    if (!first) first = comm;
    first->barrier();
  });
  ASSERT_THAT(outcome, HasFinding(FindingKind::rank_error));
  EXPECT_THAT(outcome.findings[0].message, HasSubstr("outside the rank and thread"));
}

TEST(Host, BadOptionsAreInputErrors) {
  const auto body = [](Comm&) {};
  EXPECT_THROW(static_cast<void>(run(0, body)), InputError);
  EXPECT_THROW(static_cast<void>(run(kMaxRanks + 1, body)), InputError);
  EXPECT_THROW(static_cast<void>(run(2, body, {.timeout_s = 0})), InputError);
  EXPECT_THROW(static_cast<void>(run(2, body, {.stack_bytes = 100})), InputError);
  EXPECT_THROW(static_cast<void>(run(2, body, {.shards = "1,1"})), InputError);
  EXPECT_THAT(run(1, [&](Comm&) { static_cast<void>(run(1, body)); }),
              HasFinding(FindingKind::rank_error));
}

TEST(Host, ASlowPollingLoopDoesNotHideAFault) {
  int polls = 0;
  const Outcome outcome = strand([&](Comm& comm) {
    Work work = comm.async().barrier();
    for (; !work.test(); ++polls) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  EXPECT_THAT(outcome, HasFinding(FindingKind::missing_rank));
  EXPECT_LT(polls, 100);
}

}  // namespace
}  // namespace ranksim
