#include <cmath>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

struct FloatFacts {
  DType dtype;
  std::uint16_t largest_bits;
  double largest;
  double smallest;
  double too_large_becomes;
};

const FloatFacts kFloatFacts[] = {{DType::float16, 0x7bff, 65504, 0x1p-24, HUGE_VAL},
                                  {DType::bfloat16, 0x7f7f, 0x1.fep127, 0x1p-133, HUGE_VAL},
                                  {DType::float8_e4m3, 0x7e, 448, 0x1p-9, 448},
                                  {DType::float8_e5m2, 0x7b, 57344, 0x1p-16, 57344}};

double decoded(DType dtype, int bits) {
  return detail::decode_small_float(dtype, static_cast<std::uint16_t>(bits));
}

TEST(SmallFloat, HasItsFormatsLimits) {
  for (const FloatFacts& facts : kFloatFacts) {
    const auto cast = [&](double value) {
      return decoded(facts.dtype, detail::encode_small_float(facts.dtype, value));
    };
    EXPECT_EQ(decoded(facts.dtype, facts.largest_bits), facts.largest);
    EXPECT_EQ(decoded(facts.dtype, 1), facts.smallest);
    EXPECT_EQ(cast(facts.largest * 2), facts.too_large_becomes);
    EXPECT_EQ(cast(-1e300), -facts.too_large_becomes);
    EXPECT_EQ(cast(1e-300), 0);
    EXPECT_TRUE(std::isnan(cast(NAN)));
  }
}

TEST(SmallFloat, EveryFiniteValueSurvivesARoundTrip) {
  for (const FloatFacts& facts : kFloatFacts) {
    const int sign = size_of(facts.dtype) == 1 ? 0x80 : 0x8000;
    for (int magnitude = 0; magnitude <= facts.largest_bits; ++magnitude) {
      for (const int bits : {magnitude, magnitude | sign}) {
        ASSERT_EQ(detail::encode_small_float(facts.dtype, decoded(facts.dtype, bits)), bits);
      }
    }
  }
}

TEST(SmallFloat, RoundsADoubleOnceToNearestWithTiesToEven) {
  for (const FloatFacts& facts : kFloatFacts) {
    for (int bits = 0; bits < facts.largest_bits; ++bits) {
      const double tie = (decoded(facts.dtype, bits) + decoded(facts.dtype, bits + 1)) / 2;
      ASSERT_EQ(detail::encode_small_float(facts.dtype, tie), bits + bits % 2);
      ASSERT_EQ(detail::encode_small_float(facts.dtype, std::nextafter(tie, 0)), bits);
      ASSERT_EQ(detail::encode_small_float(facts.dtype, std::nextafter(tie, HUGE_VAL)), bits + 1);
    }
  }
}

}  // namespace
}  // namespace ranksim::test
