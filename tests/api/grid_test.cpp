#include "sim/api/grid.hpp"

#include <cfloat>
#include <set>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

Numbers grid_values(const Values& values) {
  const api::Grid grid(values.spec());
  Numbers all;
  for (std::uint64_t i = 0; i <= grid.last_index(); ++i) all.push_back(grid.at(i).as<double>());
  return all;
}

TEST(Grid, IntegersGoOutwardFromTheOneNearestZero) {
  EXPECT_EQ(grid_values(integers(-1, 3)), (Numbers{0, 1, -1, 2, 3}));
  EXPECT_EQ(grid_values(integers(-3, 1)), (Numbers{0, 1, -1, -2, -3}));
  EXPECT_EQ(grid_values(integers(-6, -4)), (Numbers{-4, -5, -6}));
  EXPECT_EQ(grid_values(keys({"a", "b"})), (Numbers{0, 1}));
  const api::Grid widest(integers(INT64_MIN, INT64_MAX).spec());
  EXPECT_EQ(widest.last_index(), UINT64_MAX);
  EXPECT_EQ(widest.at(UINT64_MAX), INT64_MIN);
}

TEST(Grid, FloatsStartWithWholeNumbersThenHalves) {
  Numbers values = grid_values(floats(-1, 1));
  values.resize(6);
  EXPECT_EQ(values, (Numbers{0, 1, -1, 0.5, -0.5, 0.25}));
}

TEST(Grid, FloatsAreDistinctAndInRangeAtAnyScale) {
  const std::pair<double, double> ranges[] = {{0.1, 0.1},        {0.1, 0.7},
                                              {0, DBL_TRUE_MIN}, {-DBL_MAX, DBL_MAX},
                                              {1e16, 1e16 + 2},  {-1e-300, 0}};
  for (const auto& [low, high] : ranges) {
    const Numbers values = grid_values(floats(low, high));
    const std::set<double> distinct(values.begin(), values.end());
    ASSERT_EQ(distinct.size(), values.size());
    EXPECT_GE(*distinct.begin(), low);
    EXPECT_LE(*distinct.rbegin(), high);
  }
}

TEST(Grid, AWideRangeHasItsEndsAndSomeFractions) {
  EXPECT_THAT(grid_values(floats(1, 999)), ::testing::IsSupersetOf({1.0, 1.5, 999.0}));
}

TEST(Grid, LongSumsOfFloatsAreExactInFloat32) {
  const Numbers values = grid_values(floats(0, 10));
  ASSERT_GT(values.size(), 100U);
  float narrow = 0;
  double wide = 0;
  for (std::size_t i = 0; i < 50000; ++i) {
    narrow += static_cast<float>(values[i % values.size()]);
    wide += values[i % values.size()];
  }
  EXPECT_EQ(static_cast<double>(narrow), wide);
}

}  // namespace
}  // namespace ranksim::test
