#include <span>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

// {10 * rank, 10 * rank + 1, ...}
Ints numbered(const Comm& comm, int count) {
  Ints values;
  for (int i = 0; i < count; ++i) values.push_back(10 * comm.rank() + i);
  return values;
}

std::span<int> own_block(const Comm& comm, Ints& data) {
  return std::span(data).subspan(static_cast<std::size_t>(comm.rank()), 1);
}

TEST(Transfer, EachCollectiveMovesItsDataUnderBothRuleSets) {
  // The input is `numbered(comm, 3)`, and the output starts as {-1, -1, -1}.
  struct Row {
    void (*call)(Comm&, Ints& in, Ints& out);
    NumbersByRank expected;
  };
  const Row rows[] = {
      {[](Comm& comm, Ints& in, Ints& out) { comm.all_reduce(in, out); },
       {{30, 33, 36}, {30, 33, 36}, {30, 33, 36}}},
      {[](Comm& comm, Ints& in, Ints& out) { comm.broadcast(out = in, 1); },
       {{10, 11, 12}, {10, 11, 12}, {10, 11, 12}}},
      {[](Comm& comm, Ints& in, Ints& out) { comm.all_gather(in[1], out); },
       {{1, 11, 21}, {1, 11, 21}, {1, 11, 21}}},
      {[](Comm& comm, Ints& in, Ints& out) { comm.gather(in[0], out, 2); },
       {{-1, -1, -1}, {-1, -1, -1}, {0, 10, 20}}},
      {[](Comm& comm, Ints& in, Ints& out) { comm.scatter(in, out[0], 1); },
       {{10, -1, -1}, {11, -1, -1}, {12, -1, -1}}},
      {[](Comm& comm, Ints& in, Ints& out) { comm.reduce_scatter(in, out[0]); },
       {{30, -1, -1}, {33, -1, -1}, {36, -1, -1}}},
      {[](Comm& comm, Ints& in, Ints& out) { comm.all_to_all(in, out); },
       {{0, 10, 20}, {1, 11, 21}, {2, 12, 22}}},
      // The in-place forms.
      {[](Comm& comm, Ints& in, Ints& out) { comm.all_reduce(out = in, Op::max); },
       {{20, 21, 22}, {20, 21, 22}, {20, 21, 22}}},
      {[](Comm& comm, Ints& in, Ints& out) { comm.all_gather(own_block(comm, out = in), out); },
       {{0, 11, 22}, {0, 11, 22}, {0, 11, 22}}},
      {[](Comm& comm, Ints& in, Ints& out) { comm.gather(own_block(comm, out = in), out, 1); },
       {{0, 1, 2}, {0, 11, 22}, {20, 21, 22}}},
      {[](Comm& comm, Ints& in, Ints& out) {
         out = in;
         comm.scatter(out, own_block(comm, out), 1);
       },
       {{10, 1, 2}, {10, 11, 12}, {20, 21, 12}}},
      {[](Comm& comm, Ints& in, Ints& out) {
         out = in;
         comm.reduce_scatter(out, own_block(comm, out));
       },
       {{30, 1, 2}, {10, 33, 12}, {20, 21, 36}}},
  };
  for (const RunOptions& options : {RunOptions{}, kGloo}) {
    for (const Row& row : rows) {
      const auto body = [&](Comm& comm) {
        Ints in = numbered(comm, 3);
        Ints out(3, -1);
        row.call(comm, in, out);
        EXPECT_EQ(in, numbered(comm, 3));
        return out;
      };
      EXPECT_EQ(returned(run_any_order(3, body, options)), row.expected) << "row " << &row - rows;
    }
  }
}

TEST(Transfer, ReduceKeepsTheOtherRanksInputOnlyUnderNccl) {
  const auto body = [](Comm& comm) {
    int value = 1 << comm.rank();
    comm.reduce(value, 0);
    return value;
  };
  EXPECT_EQ(returned(run_any_order(3, body)), (NumbersByRank{{7}, {2}, {4}}));
  EXPECT_EQ(returned(run_any_order(3, body, kGloo)), (NumbersByRank{{7}, {6}, {4}}));
}

TEST(Transfer, AllToAllFollowsUnevenSplits) {
  const auto body = [](Comm& comm) {
    const bool first = comm.rank() == 0;
    Ints out(first ? 1 : 5);
    comm.all_to_all(numbered(comm, 3), out,
                    first ? Splits{{1, 2}, {1, 0}} : Splits{{0, 3}, {2, 3}});
    return out;
  };
  EXPECT_EQ(returned(run_any_order(2, body)), (NumbersByRank{{0}, {1, 2, 10, 11, 12}}));
}

TEST(Transfer, EmptyBuffersAndUnusedSidesAreLegal) {
  const auto body = [](Comm& comm) {
    Ints none;
    comm.all_reduce(none);
    comm.all_gather(none, none);
    comm.async().all_to_all(none, none).wait();
    Ints all(2);
    comm.gather(comm.rank() + 5, comm.rank() == 0 ? Output(all) : Output(), 0);
    int mine = 0;
    comm.scatter(comm.rank() == 0 ? Input(all) : Input(), mine, 0);
    return mine;
  };
  EXPECT_EQ(returned(run_any_order(2, body)), (NumbersByRank{{5}, {6}}));
}

}  // namespace
}  // namespace ranksim::test
