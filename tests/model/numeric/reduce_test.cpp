#include <cmath>
#include <limits>

#include "sim/model/numeric/elements.hpp"
#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

// One element from each rank.
Outcome reduce_one(DType dtype, Reduction op, const Numbers& inputs, Rules rules = Rules::nccl) {
  const auto body = [&](Comm& comm) {
    Tensor data = Tensor::scalar(inputs[static_cast<std::size_t>(comm.rank())], dtype);
    comm.all_reduce(data, op);
    return data;
  };
  return run(static_cast<int>(inputs.size()), body, {.rules = rules});
}

TEST(Reduce, EveryDTypeAndOpGivesItsValueOrIsRefused) {
  // For the inputs 6 and 2, in the order of Op. premul_sum scales by 2.
  const Numbers expected{8, 12, 6, 2, 4, 16, 2, 6, 4};
  // Which ops each dtype has, in the order of DType; bool has a test of its own.
  const std::pair<std::string, std::string> has[] = {
      {"++++++---", "++++--+++"}, {"++++++---", "++++--+++"}, {"++++++---", "++++--+++"},
      {"++++++---", "---------"}, {"++++++---", "++++--+++"}, {"++++++---", "---------"},
      {"++++++---", "+++++----"}, {"++++++---", "+++++----"}, {"++++++---", "+++++----"},
      {"++++++---", "+++++----"}, {"++++++---", "---------"}, {"++++++---", "---------"}};
  for (const Rules rules : {Rules::nccl, Rules::gloo}) {
    for (std::size_t type = 0; type < std::size(has); ++type) {
      for (std::size_t index = 0; index < expected.size(); ++index) {
        const auto op = static_cast<Op>(index);
        const auto dtype = static_cast<DType>(type);
        SCOPED_TRACE(testing::Message() << name_of(rules) << name_of(dtype) << name_of(op));
        const Outcome outcome =
            reduce_one(dtype, op == Op::premul_sum ? premul_sum(2) : op, {6, 2}, rules);
        const bool legal =
            (rules == Rules::nccl ? has[type].first : has[type].second)[index] == '+';
        EXPECT_EQ(digest(outcome), legal ? "" : "invalid_call 0-1");
        if (!legal) continue;
        EXPECT_THAT(returned(outcome), Each(ElementsAre(expected[index])));
      }
    }
  }
}

TEST(Reduce, FollowsEachBackEndsArithmeticAndWarnsOfLoss) {
  struct Row {
    const char* fact;
    DType dtype;
    Op op;
    Numbers inputs;
    double result;
    std::string warning{};
    Rules rules = Rules::nccl;
  };
  using enum DType;
  const Row rows[] = {
      {"signed sums wrap", int8, Op::sum, {100, 100}, -56, "overflowed"},
      {"unsigned sums wrap", uint8, Op::sum, {200, 100}, 44, "overflowed"},
      {"int64 wraps", int64, Op::sum, {0x1p62, 0x1p62}, -0x1p63, "overflowed"},
      {"products wrap", int32, Op::prod, {65536, 65537}, 65536, "overflowed"},
      {"wrapping back loses nothing", int8, Op::sum, {100, 100, -100}, 100},
      {"nor does a product with zero", int8, Op::prod, {100, 100, 0}, 0},
      {"avg wraps before it divides", int8, Op::avg, {100, 100}, -28, "overflowed"},
      {"avg rounds toward zero", int32, Op::avg, {-3, -4}, -3, "floored"},
      {"nccl scales before it sums", float16, Op::avg, {60000, 60000}, 60000},
      {"gloo sums first", float16, Op::avg, {60000, 60000}, kInf, "overflowed", Rules::gloo},
      {"1/n is rounded to the dtype", float16, Op::avg, {5, 0, 0}, 1706.0 / 1024},
      {"gloo divides", float16, Op::avg, {5, 0, 0}, 1707.0 / 1024, "", Rules::gloo},
      {"float16 rounds at each step", float16, Op::sum, {2048, 1, 1}, 2048},
      {"bfloat16 rounds at each step", bfloat16, Op::sum, {256, 1, 1}, 256},
      {"float32 overflows", float32, Op::sum, {3e38, 3e38}, kInf, "overflowed"},
      {"an infinite input is no loss", float32, Op::sum, {kInf, 1}, kInf},
      {"e4m3 saturates", float8_e4m3, Op::sum, {448, 448}, 448, "overflowed"},
      {"e5m2 saturates", float8_e5m2, Op::prod, {-1024, 1024}, -57344, "overflowed"},
      {"nccl max drops a first NaN", float32, Op::max, {NAN, 1}, 1},
      {"nccl min drops a later NaN", float16, Op::min, {1, NAN}, 1},
      {"gloo drops a later NaN", float64, Op::max, {1, NAN}, 1, "", Rules::gloo},
      {"bool sum is or", boolean, Op::sum, {0, 1, 1}, 1},
      {"bool prod is and", boolean, Op::prod, {1, 0}, 0},
      {"bool xor", boolean, Op::bit_xor, {1, 1}, 0, "", Rules::gloo},
  };
  for (const Row& row : rows) {
    SCOPED_TRACE(row.fact);
    const Outcome outcome = reduce_one(row.dtype, row.op, row.inputs, row.rules);
    EXPECT_THAT(returned(outcome), Each(ElementsAre(row.result)));
    EXPECT_EQ(digest(outcome).starts_with("warning numeric_loss"), !row.warning.empty());
    EXPECT_THAT(first_message(outcome), HasSubstr(row.warning));
  }
}

TEST(Reduce, GlooKeepsANanThatTheFirstRankHolds) {
  EXPECT_THAT(returned(reduce_one(DType::float32, Op::max, {NAN, 1}, Rules::gloo)),
              Each(ElementsAre(testing::IsNan())));
}

TEST(Reduce, BoolHasNoAverageAndOnlyGlooAddsItsBytes) {
  const auto stored_byte = [](Comm& comm) {
    bool flag = true;
    comm.all_reduce(flag);
    return model::load<std::uint8_t>(reinterpret_cast<const std::byte*>(&flag));
  };
  EXPECT_THAT(returned(run(2, stored_byte)), Each(ElementsAre(1)));
  EXPECT_THAT(returned(run(2, stored_byte, kGloo)), Each(ElementsAre(2)));
  for (const Rules rules : {Rules::nccl, Rules::gloo}) {
    EXPECT_EQ(digest(reduce_one(DType::boolean, Op::avg, {1, 1}, rules)), "invalid_call 0-1");
  }
}

TEST(Reduce, PremulSumTakesEachRanksOwnScale) {
  const auto body = [](Comm& comm) {
    float value = 8;
    comm.all_reduce(value, premul_sum(comm.rank() == 0 ? 0.25 : 3));
    return value;
  };
  EXPECT_THAT(returned(run_any_order(2, body)), Each(ElementsAre(26)));
}

TEST(Reduce, BuffersOfManyBlocksAreReducedWhole) {
  const auto body = [](Comm& comm) {
    Numbers data(5002);
    for (std::size_t i = 0; i < data.size(); ++i)
      data[i] = static_cast<double>(i) + comm.rank() * 2;
    Numbers half(2501);
    comm.reduce_scatter(data, half, Op::avg);
    comm.all_gather(half, data);
    comm.all_reduce(data);
    return data;
  };
  Numbers expected;
  for (int i = 0; i < 5002; ++i) expected.push_back(2 * (i + 1));
  EXPECT_THAT(returned(run(2, body)), ElementsAre(expected, expected));
}

TEST(Reduce, ALossNamesItsElementOnceAndIsAnErrorOnlyWhenStrict) {
  const auto body = [](Comm& comm) {
    for (int step = 0; step < 3; ++step) {
      Ints data(5000);
      data[4321] = std::numeric_limits<int>::max();
      comm.all_reduce(data, Op::sum, at(7));
    }
  };
  const Outcome lenient = run_any_order(2, body);
  EXPECT_THAT(lenient, IsClean());
  ASSERT_EQ(digest(lenient), "warning numeric_loss 0-1@7");
  EXPECT_THAT(lenient.findings[0].notes[0], HasSubstr("Element 4321"));
  const Outcome strict = run(2, body, {.strict = true});
  EXPECT_EQ(strict.verdict, Verdict::finding);
  EXPECT_EQ(digest(strict), "numeric_loss 0-1@7");
}

}  // namespace
}  // namespace ranksim::test
