#include <set>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Mailbox, GlooMatchesByTagAndNcclInOrder) {
  const auto body = [](Comm& comm) {
    Ints data{1, 2};
    comm.grouped([&] {
      for (int i = 0; i < 2; ++i) {
        int& slot = data[static_cast<std::size_t>(i)];
        if (comm.rank() == 0) comm.send(slot, {1, i});
        if (comm.rank() == 1) comm.recv(slot, {0, 1 - i});
      }
    });
    return data;
  };
  EXPECT_EQ(returned(run_any_order(2, body))[1], (Numbers{1, 2}));
  EXPECT_EQ(returned(run_any_order(2, body, kGloo))[1], (Numbers{2, 1}));
}

TEST(Mailbox, AnUngroupedSendThenRecvOnBothSidesIsLegalOnlyUnderGloo) {
  const auto body = [](Comm& comm) {
    const int mine = comm.rank() + 5;
    int theirs = 0;
    const Work sending = comm.async().send(mine, 1 - comm.rank(), at(1));
    comm.recv(theirs, 1 - comm.rank(), at(2));
    return theirs;
  };
  EXPECT_EQ(digest(run_any_order(2, body)), "deadlock 0@1 1@1");
  EXPECT_EQ(returned(run_any_order(2, body, kGloo)), (NumbersByRank{{6}, {5}}));
}

TEST(Mailbox, OnlyGlooLetsAShortMessageFillTheFrontOfItsBuffer) {
  const auto exchange = [](std::size_t sent, bool async, const RunOptions& options) {
    const auto body = [&](Comm& comm) {
      Ints data(2, -1);
      if (comm.rank() == 0) comm.send(Ints(sent, 7), 1);
      if (comm.rank() == 1 && async) comm.async().recv(data, 0).wait();
      if (comm.rank() == 1 && !async) comm.recv(data, 0);
      return data;
    };
    return run_any_order(2, body, options);
  };
  for (const bool async : {false, true}) {
    EXPECT_EQ(returned(exchange(1, async, kGloo))[1], (Numbers{7, -1}));
    EXPECT_EQ(digest(exchange(3, async, kGloo)), "count_mismatch 0 1");
    EXPECT_EQ(digest(exchange(1, async, {})), "count_mismatch 0 1");
  }
}

TEST(Mailbox, AnAnySourceRecvNamesItsSenderAndSeedsTryEachOrder) {
  const auto body = [](Comm& comm) {
    Ints senders(2);
    if (comm.rank() != 0) comm.send(comm.rank(), 0);
    for (int& value : senders) {
      if (comm.rank() != 0) break;
      const int sender = comm.recv(value, kAnySource);
      EXPECT_EQ(sender, value);
    }
    return senders;
  };
  std::set<Numbers> orders;
  for (std::uint64_t seed = 0; seed < 32; ++seed) {
    orders.insert(returned(run(3, body, {.seed = seed, .rules = Rules::gloo}))[0]);
  }
  EXPECT_THAT(orders, ElementsAre(Numbers{1, 2}, Numbers{2, 1}));
}

TEST(Mailbox, AGroupedAnySourceRecvDoesNotNameAnEarlierSender) {
  const auto body = [](Comm& comm) {
    int value = 0;
    int sender = 0;
    for (int round = 0; comm.rank() == 1 && round < 2; ++round) comm.send(value, 0);
    if (comm.rank() == 1) return;
    EXPECT_EQ(comm.recv(value, kAnySource), 1);
    comm.grouped([&] { sender = comm.recv(value, kAnySource); });
    EXPECT_EQ(sender, kAnySource);
  };
  EXPECT_THAT(run(2, body, kGloo), IsClean());
}

}  // namespace
}  // namespace ranksim::test
