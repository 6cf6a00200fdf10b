#include "sim/judge/compare.hpp"

#include <cmath>
#include <map>
#include <optional>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Result, FlattensNestedValuesToPaths) {
  const std::map<std::string, std::vector<std::optional<double>>> recall{{"a", {0.5, {}, 1}}};
  EXPECT_EQ(to_string(Result(recall)), R"(["a"][0] = 0.5, ["a"][2] = 1.0)");
  EXPECT_EQ(to_string(Result(std::map<int, bool>{{7, true}})), "[7] = True");
  EXPECT_EQ(to_string(Result(std::pair(Float16(1.5), Tensor::of({3})))), "[0] = 1.5, [1][0] = 3");
  EXPECT_EQ(to_string(Result(Tensor::scalar(3))), "3");
  EXPECT_EQ(to_string(Result(std::optional<int>())), "nothing");
  EXPECT_THAT(to_string(Result(Ints(5))), testing::EndsWith("[3] = 0, ..."));
}

TEST(Compare, NamesTheFirstPathThatDiffers) {
  using Values = std::vector<Scalar>;
  const auto difference = [](const Values& actual, const Values& expected) {
    return judge::find_difference(Result(actual), Result(expected), {{0.01, 0.5}}).value_or("");
  };
  EXPECT_EQ(difference({101.5, NAN, HUGE_VAL, 2}, {100.0, NAN, HUGE_VAL, 2.0}), "");
  EXPECT_EQ(difference({1, 101.75}, {1, 100.0}), "[1]");
  EXPECT_EQ(difference({1001}, {1000}), "[0]");
  EXPECT_EQ(difference({NAN}, {1.0}), "[0]");
  EXPECT_EQ(difference({1.0}, {NAN}), "[0]");
  EXPECT_EQ(difference({1.0}, {HUGE_VAL}), "[0]");
  EXPECT_EQ(difference({1}, {1, 2}), "[1]");
  EXPECT_EQ(difference({1, 2}, {1}), "[1]");
}

}  // namespace
}  // namespace ranksim::test
