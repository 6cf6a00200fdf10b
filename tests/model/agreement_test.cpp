#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Agreement, WithinACallTheOrderIsLabelDTypeCountOpRootShape) {
  const char* const expected[] = {"order_mismatch", "dtype_mismatch", "count_mismatch",
                                  "op_mismatch",    "root_mismatch",  "warning shape_mismatch"};
  for (int first = 0; first < 6; ++first) {
    const Outcome outcome = run_any_order(4, [&](Comm& comm) {
      const auto odd = [&](int field) { return comm.rank() == 1 && field >= first; };
      const std::size_t count = odd(2) ? 3 : 2;
      Tensor data = Tensor::zeros(odd(5) ? Shape{count, 1} : Shape{1, count},
                                  odd(1) ? DType::int32 : DType::float32);
      comm.reduce(data, odd(4) ? 1 : 0, odd(3) ? Op::max : Op::sum, {odd(0) ? "b" : "a", at(3)});
    });
    EXPECT_EQ(digest(outcome), std::string(expected[first]) + " 0,2-3@3 1@3");
    EXPECT_EQ(outcome.verdict, first == 5 ? Verdict::clean : Verdict::finding);
  }
}

TEST(Agreement, ASideHoldsTheCallAndTheCallersOwnLine) {
  int line = 0;
  const Outcome outcome = run(2, [&](Comm& comm) {
    Tensor data = Tensor::zeros({2, 3}, comm.rank() == 0 ? DType::float64 : DType::float16);
    line = __LINE__ + 1;
    comm.all_reduce(data, Op::max, "peak");
  });
  ASSERT_EQ(digest(outcome), "dtype_mismatch 0 1");
  const Side& side = outcome.findings[0].sides[1];
  EXPECT_EQ(side.call + " " + side.arguments + " " + side.label, "all_reduce max peak");
  EXPECT_EQ(side.dtype, DType::float16);
  EXPECT_EQ(side.shape, (Shape{2, 3}));
  EXPECT_EQ(side.stack.at(0).line, line);
  EXPECT_THAT(side.stack.at(0).file, testing::EndsWith("agreement_test.cpp"));
}

// Rank 0 runs one body, and rank 1 the other.
struct Meeting {
  const char* expected;
  Body first;
  Body second;
};

void expect_meetings(std::initializer_list<Meeting> meetings) {
  for (const Meeting& meeting : meetings) {
    const auto body = [&](Comm& comm) {
      (comm.rank() == 0 ? meeting.first : meeting.second)(comm);
    };
    EXPECT_EQ(digest(run_any_order(2, body)), meeting.expected);
  }
}

template <int kLine>
void sum_at(Comm& comm) {
  int value = kLine;
  comm.all_reduce(value, Op::sum, at(kLine));
}

void sum_named(Comm& comm, const char* name, int line) {
  int value = 0;
  comm.all_reduce(value, Op::sum, {name, at(line)});
}

TEST(Agreement, DifferentCallsOrGroupsMustNotMeet) {
  const Body both = [](Comm& comm) { comm.new_group({0, 1}, at(1)); };
  expect_meetings({
      {"order_mismatch 0@1 1@2", sum_at<1>, [](Comm& comm) { comm.barrier(at(2)); }},
      {"group_mismatch 0@1 1@2", both, [](Comm& comm) { comm.new_group({1}, at(2)); }},
      {"group_mismatch 0@1 1@2", both, sum_at<2>},
      {"group_mismatch 0@1 1", both, [](Comm&) {}},
  });
}

TEST(Agreement, CallsFromDifferentLinesMayMeet) {
  expect_meetings({
      {"", sum_at<1>, sum_at<2>},
      {"", sum_at<1>, [](Comm& comm) { sum_named(comm, "loss", 2); }},
  });
}

TEST(Agreement, ASendMustFitItsRecv) {
  const Body receive = [](Comm& comm) {
    Tensor data = Tensor::zeros({2});
    comm.recv(data, 0, {"loss", at(2)});
  };
  expect_meetings({
      {"", [](Comm& comm) { comm.send(std::vector<float>(2), 1); }, receive},
      {"dtype_mismatch 0@1 1@2", [](Comm& comm) { comm.send(1.0, 1, at(1)); }, receive},
      {"count_mismatch 0@1 1@2", [](Comm& comm) { comm.send(1.0F, 1, at(1)); }, receive},
      {"order_mismatch 0@1 1@2",
       [](Comm& comm) {
         comm.send(1.0, 1, {"size", at(1)});
       },
       receive},
      {"warning shape_mismatch 0@1 1@2",
       [](Comm& comm) {
         comm.send(Tensor::zeros({1, 2}), 1, at(1));
       },
       receive},
  });
}

TEST(Agreement, WhatARankSendsInAnAllToAllIsWhatItsPeerExpects) {
  const Outcome outcome = run_any_order(2, [](Comm& comm) {
    Ints out(3);
    comm.all_to_all(Ints(3), out, {{1, 2}, {1, 2}}, at(4));
  });
  ASSERT_EQ(digest(outcome), "count_mismatch 0@4 1@4");
  EXPECT_EQ(outcome.findings[0].sides[0].note, "sends 2 elements to rank 1");
  EXPECT_EQ(outcome.findings[0].sides[1].note, "expects 1 from rank 0");
}

TEST(Agreement, GeneratorsAreCheckedInBothDirections) {
  const auto check = [](Must must, std::vector<Rng> rngs) {
    return run_any_order(3, [&](Comm& comm) {
      check_rng_sync(comm, rngs[static_cast<std::size_t>(comm.rank())], must, at(6));
    });
  };
  EXPECT_EQ(digest(check(Must::agree, {Rng(2), Rng(2), Rng(2)})), "");
  EXPECT_EQ(digest(check(Must::agree, {Rng(2), Rng(7), Rng(2)})), "rng_desync 0,2@6 1@6");
  EXPECT_EQ(digest(check(Must::differ, {Rng(2), Rng(7), Rng(2, 1)})), "");
  EXPECT_EQ(digest(check(Must::differ, {Rng(2), Rng(7), Rng(2)})), "rng_desync 0,2@6 1@6");
  const Outcome drifted = check(Must::agree, {Rng(2), Rng(2), Rng(2, 5)});
  ASSERT_EQ(digest(drifted), "rng_desync 0-1@6 2@6");
  EXPECT_EQ(drifted.findings[0].sides[1].note, "seed 2, offset 5");
}

TEST(Agreement, UnseededGeneratorsDiffer) {
  EXPECT_THAT(run(64, [](Comm& comm) { check_rng_sync(comm, comm.rng(), Must::differ); }),
              IsClean());
}

}  // namespace
}  // namespace ranksim::test
