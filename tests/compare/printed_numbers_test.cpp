#include "sim/compare/printed_numbers.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace ranksim::compare {
namespace {

using testing::ElementsAre;
using testing::Pair;

constexpr double kFloat32 = std::numeric_limits<float>::epsilon();
constexpr double kBFloat16 = 1.0 / 128;

std::vector<std::pair<std::string, double>> labelled(std::string_view line) {
  std::vector<std::pair<std::string, double>> found;
  for (const Number& number : numbers_in(line)) found.emplace_back(number.label, number.value);
  return found;
}

bool agree_as_printed(std::string_view a, std::string_view b, double epsilon = kFloat32) {
  return agree(numbers_in(a).at(0), numbers_in(b).at(0), epsilon);
}

TEST(PrintedNumbers, EachHasTheWordsBeforeIt) {
  EXPECT_THAT(
      labelled("val top5: 71.5% | loss=-1.5e-03, [2, 3]"),
      ElementsAre(Pair("val top5", 71.5), Pair("loss", -0.0015), Pair("loss", 2), Pair("loss", 3)));
}

TEST(PrintedNumbers, ColoursThousandsAndTensorsReadAsPlainOnes) {
  EXPECT_THAT(labelled("\x1b[1;32mseen\x1b[0m 1,024 mean tensor(3.)"),
              ElementsAre(Pair("seen", 1024), Pair("mean", 3)));
}

TEST(PrintedNumbers, OnlyWholeWordsAreNotFinite) {
  EXPECT_THAT(labelled("info nano -inf"), ElementsAre(Pair("info nano", -HUGE_VAL)));
  EXPECT_TRUE(agree_as_printed("nan", "NaN"));
  EXPECT_FALSE(agree_as_printed("nan", "0.5"));
}

TEST(PrintedNumbers, ALongLineIsReadInPart) {
  EXPECT_THAT(labelled("7 " + std::string(100000, 'a') + " 8"), ElementsAre(Pair("", 7)));
}

TEST(PrintedNumbers, RoundingMayFlipTheLastOfManyDigits) {
  EXPECT_TRUE(agree_as_printed("1.5922067", "1.5922065"));
  EXPECT_TRUE(agree_as_printed("70.00", "70.01"));
  EXPECT_TRUE(agree_as_printed("3e-08", "-1e-08"));
  EXPECT_FALSE(agree_as_printed("70.00", "70.02"));
  EXPECT_FALSE(agree_as_printed("4.5", "4.6"));
  EXPECT_FALSE(agree_as_printed("1000000", "1000001"));
}

TEST(PrintedNumbers, HalfPrecisionHasMoreRoom) {
  EXPECT_TRUE(agree_as_printed("2.310", "2.325", kBFloat16));
  EXPECT_FALSE(agree_as_printed("2.310", "2.325"));
  EXPECT_FALSE(agree_as_printed("2.310", "2.410", kBFloat16));
}

}  // namespace
}  // namespace ranksim::compare
