#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(PendingBuffers, ATensorIsCheckedAtTheLineThatUsesIt) {
  // Rank 1 does this while an all_reduce from `in` to `out`, at line 1, is pending.
  struct Row {
    const char* message;
    void (*use)(Tensor& in, Tensor& out);
    const char* expected = "buffer_race 1@2@1";
  };
  const Row rows[] = {
      {"", [](Tensor& in, Tensor&) { (void)in.at(0); }, ""},
      {"wrote to the input", [](Tensor& in, Tensor&) { in.set(0, 0, at(2)); }},
      {"read the output", [](Tensor&, Tensor& out) { (void)out.at(1, at(2)); }},
      {"read the output", [](Tensor& in, Tensor& out) { (void)in.plus(out, at(2)); }},
      {"read the output", [](Tensor&, Tensor& out) { (void)out.to(DType::int32, at(2)); }},
      {"wrote to the output", [](Tensor&, Tensor& out) { out.scale(2, at(2)); }},
      {"freed the input", [](Tensor& in, Tensor&) { in = Tensor::zeros({2}); }, "buffer_race 1@1"},
  };
  for (const Row& row : rows) {
    const Outcome outcome = run_any_order(2, [&](Comm& comm) {
      Tensor in = Tensor::zeros({2});
      Tensor out = Tensor::zeros({2});
      Work work = comm.async().all_reduce(in, out, Op::sum, at(1));
      if (comm.rank() == 1) row.use(in, out);
      work.wait();
      out.scale(2);
    });
    EXPECT_EQ(digest(outcome), row.expected) << row.message;
    EXPECT_THAT(first_message(outcome), HasSubstr(row.message));
  }
}

TEST(PendingBuffers, ARawWriteIsFoundAtTheWait) {
  for (const bool to_input : {false, true}) {
    const Outcome outcome = run_any_order(2, [&](Comm& comm) {
      Ints in(1001);
      Ints out(1001);
      const Work work = comm.async().all_reduce(in, out, Op::sum, at(1));
      if (comm.rank() == 0) (to_input ? in : out).back() = 1;
    });
    EXPECT_EQ(digest(outcome), "buffer_race 0@1");
    EXPECT_THAT(first_message(outcome), HasSubstr(to_input ? "the input" : "the output"));
  }
}

TEST(PendingBuffers, CallsThatProgressTogetherMayShareOnlyInputs) {
  const auto exchange = [](bool into_sent) {
    return run_any_order(2, [&](Comm& comm) {
      Ints data(3);
      comm.grouped([&] {
        comm.send(data[0], 1 - comm.rank(), at(1));
        comm.send(data[0], 1 - comm.rank(), at(1));
        comm.recv(data[1], 1 - comm.rank());
        comm.recv(data[into_sent ? 0 : 2], 1 - comm.rank(), at(2));
      });
    });
  };
  EXPECT_EQ(digest(exchange(false)), "");
  EXPECT_EQ(digest(exchange(true)), "buffer_race 0-1@2@1");
}

TEST(PendingBuffers, TwoGroupsOnOneBufferRaceOnlyWhereTheyHaveSeparateQueues) {
  const Body body = [](Comm& comm) {
    Comm twin = comm.split(0).value();
    int value = 1;
    const Work work = comm.async().all_reduce(value, Op::sum, at(1));
    twin.all_reduce(value, Op::sum, at(2));
  };
  EXPECT_EQ(digest(run_any_order(2, body)), "");
  EXPECT_EQ(digest(run_any_order(2, body, kGloo)), "buffer_race 0-1@2@1");
}

}  // namespace
}  // namespace ranksim::test
