#include <array>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/operations.hpp>
#include <set>
#include <stdexcept>
#include <thread>

#include "ranksim/gtest.hpp"
#include "sim/hosts/fiber/host.hpp"

namespace ranksim {
namespace {

TEST(Pool, RunAfterRunUsesTheSameStacks) {
  std::set<const void*> frames;
  for (int round = 0; round < 100; ++round) {
    EXPECT_THAT(run(4,
                    [&](Comm& comm) {
                      frames.insert(__builtin_frame_address(0));
                      comm.barrier();
                    }),
                IsClean());
  }
  EXPECT_EQ(frames.size(), 4U);
}

TEST(Pool, TheUsersOwnFibersKeepTheirOrderAroundARun) {
  std::string order;
  const auto take_turns = [&](char name) {
    for (int turn = 0; turn < 3; ++turn) {
      order += name;
      EXPECT_THAT(run(3, [](Comm& comm) { comm.barrier(); }), IsClean());
      boost::this_fiber::yield();
    }
  };
  boost::fibers::fiber a(take_turns, 'a');
  boost::fibers::fiber b(take_turns, 'b');
  a.join();
  b.join();
  EXPECT_EQ(order, "ababab");
}

TEST(Pool, ARankMayUseFibersOfItsOwn) {
  EXPECT_THAT(run(3,
                  [](Comm& comm) {
                    int count = 0;
                    boost::fibers::fiber([&] { count = 1; }).join();
                    comm.all_reduce(count);
                    EXPECT_EQ(count, 3);
                  }),
              IsClean());
}

// Under ASan, a throw on a stack that it was not told about leaves poison for later frames to hit.
[[gnu::noinline]] int throw_from_depth(int depth) {
  std::array<volatile char, 200> frame{};
  if (depth == 0) throw std::runtime_error("deep");
  return depth < 0 ? 0 : throw_from_depth(depth - 1) + frame[7];
}

TEST(Pool, AStackIsSoundAfterAThrow) {
  EXPECT_THAT(run(3,
                  [](Comm& comm) {
                    for (int depth = 20; depth > 0; --depth) {
                      EXPECT_THROW(throw_from_depth(depth), std::runtime_error);
                      comm.barrier();
                    }
                  }),
              IsClean());
}

TEST(Pool, MoreRanksThanMprotectCanGuardStillRun) {
  std::thread([] {
    fiber::limit_guards(fiber::Guard::mprotect);
    const Outcome outcome = run(33000, [](Comm& comm) {
      int count = 1;
      comm.all_reduce(count);
      return count;
    });
    EXPECT_THAT(outcome, IsClean());
    EXPECT_EQ(to_string(outcome.results.back()), "33000");
  }).join();
}

}  // namespace
}  // namespace ranksim
