#include "fuzz/draw/case_draw.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ranksim/gtest.hpp"
#include "sim/api/backend.hpp"

namespace ranksim::fuzz {
namespace {

// The number of 2,000 cases in which each thing that `look` names turns up.
template <class Look>
std::map<std::string, int> count_cases(const Values& values, Look look) {
  const Scenario scenario = Scenario("s", [](Comm&, const Shard&) {}).column("x", values);
  CaseDraw draw(detail::Access::spec(scenario), {1, 8}, {});
  std::map<std::string, int> counts;
  Tape tape;
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    tape.start_fresh(seed);
    std::map<std::string, bool> seen;
    look(draw.draw(tape), seen);
    for (const auto& [name, hit] : seen) counts[name] += hit ? 1 : 0;
  }
  return counts;
}

auto each_in_more_than(int cases) {
  return ::testing::Each(::testing::Pair(::testing::_, ::testing::Gt(cases)));
}

TEST(CaseDraw, TypesMixBetweenRanksAndBetweenBatches) {
  const Values values =
      bools().as({kPyBool, numpy_type(DType::boolean), tensor_type(DType::uint8)});
  EXPECT_THAT(count_cases(values,
                          [](const cases::Case& input, auto& seen) {
                            std::set<std::string> in_case;
                            bool within_a_rank = false;
                            for (int rank = 0; rank < input.ranks(); ++rank) {
                              std::set<std::string> on_rank;
                              for (const Batch& batch : input.shard(rank)) {
                                for (const Scalar x : batch.scalars("x"))
                                  on_rank.insert(name_of(x.type()));
                              }
                              within_a_rank |= on_rank.size() > 1;
                              in_case.merge(on_rank);
                            }
                            seen = {{"one type", in_case.size() == 1},
                                    {"between batches", within_a_rank},
                                    {"between ranks only", !within_a_rank && in_case.size() > 1}};
                          }),
              each_in_more_than(200));
}

TEST(CaseDraw, ValuesLeanToZerosEndsAndWhatWasAskedFor) {
  EXPECT_THAT(count_cases(floats(-1000, 1000).with_nan().with_infinity(),
                          [](const cases::Case& input, auto& seen) {
                            seen["another order of sums"] = input.sum_order != 0;
                            seen["another schedule"] = input.seed != 0;
                            for (const Batch& batch : input.batches) {
                              const std::vector<double> xs = batch.column<double>("x");
                              seen["a batch of zeros"] |=
                                  xs.size() > 1 && xs == std::vector<double>(xs.size());
                              for (const double x : xs) {
                                seen["nan"] |= std::isnan(x);
                                seen["inf"] |= x == INFINITY;
                                seen["-inf"] |= x == -INFINITY;
                                seen["top"] |= x == 1000;
                                seen["bottom"] |= x == -1000;
                              }
                            }
                          }),
              each_in_more_than(200));
}

TEST(CaseDraw, FloatsAreFiniteInRangeAndSumExactlyUnlessAskedOtherwise) {
  const auto counts = count_cases(floats(0.1, 10), [](const cases::Case& input, auto& seen) {
    float narrow = 0;
    double wide = 0;
    for (const Batch& batch : input.batches) {
      for (const double x : batch.column<double>("x")) {
        seen["out of range"] |= !(x >= 0.1 && x <= 10);
        narrow += static_cast<float>(x);
        wide += x;
      }
    }
    seen["rounded"] = narrow != wide;
  });
  EXPECT_EQ(counts, (std::map<std::string, int>{{"out of range", 0}, {"rounded", 0}}));
}

TEST(CaseDraw, AKeyIsOftenAbsentFromARankWithManyRows) {
  EXPECT_THAT(count_cases(keys({"a", "b"}),
                          [](const cases::Case& input, auto& seen) {
                            for (int rank = 0; rank < input.ranks(); ++rank) {
                              const Batch all = cases::concatenate(input.shard(rank));
                              if (all.size() < 12) continue;
                              for (const char* key : {"a", "b"})
                                seen[key] |=
                                    std::ranges::count(all.keys("x"), std::string(key)) == 0;
                            }
                          }),
              each_in_more_than(10));
}

}  // namespace
}  // namespace ranksim::fuzz
