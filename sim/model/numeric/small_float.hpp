#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "ranksim/dtype.hpp"

namespace ranksim::model {

// std::bit_cast, which g++ 12 cannot vectorise.
template <class To, class From>
To pun(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// Conversions between float and a narrower binary format, written with selects in place of
// branches so that loops over them vectorise.
template <DType kDType, int kExponentBits, int kMantissaBits>
struct SmallFloatFormat {
  using Bits = typename detail::SmallFloat<kDType>::Bits;

  // e4m3 spends its top exponent on numbers. Both fp8 types saturate, as CUDA's casts do.
  static constexpr bool kHasInfinity = kDType != DType::float8_e4m3;
  static constexpr bool kSaturates = sizeof(Bits) == 1;

  static constexpr int kSignShift = kExponentBits + kMantissaBits;
  static constexpr std::uint32_t kNan = (1U << kSignShift) - 1;
  static constexpr std::uint32_t kInfinity = ((1U << kExponentBits) - 1) << kMantissaBits;
  static constexpr std::uint32_t kLargest = (kHasInfinity ? kInfinity : kNan) - 1;

  static float decode(Bits bits) {
    const std::uint32_t magnitude = bits & kNan;
    std::uint32_t wide = (magnitude << kShift) + kRebias;
    if constexpr (kRebias != 0) {
      const float subnormal = pun<float>(kMagic + magnitude) - kMagicValue;
      wide = select(magnitude < (1U << kMantissaBits), pun<std::uint32_t>(subnormal), wide);
      const bool infinite = kHasInfinity && magnitude == kInfinity;
      wide = select(magnitude > kLargest, select(infinite, kFloatInfinity, kFloatNan), wide);
    }
    return pun<float>(wide | (std::uint32_t{bits} >> kSignShift << 31));
  }

  static Bits encode(float value) {
    const auto bits = pun<std::uint32_t>(value);
    const std::uint32_t sign = bits >> 31 << kSignShift;
    const std::uint32_t narrow = std::min(round(value), kSaturates ? kLargest : kInfinity);
    return static_cast<Bits>(
        select((bits & kFloatMagnitude) > kFloatInfinity, kNan, narrow | sign));
  }

  // 1 if the value is NaN or rounds past the largest finite number, else 0.
  static unsigned out_of_range(float value) { return (kLargest - round(value)) >> 31; }

 private:
  static constexpr int kShift = 23 - kMantissaBits;
  static constexpr std::uint32_t kBias = (1U << (kExponentBits - 1)) - 1;
  static constexpr std::uint32_t kRebias = (127 - kBias) << 23;
  static constexpr std::uint32_t kFloatMagnitude = 0x7fffffff;
  static constexpr std::uint32_t kFloatInfinity = 0x7f800000;
  static constexpr std::uint32_t kFloatNan = 0x7fc00000;

  // A float whose last place is worth this format's smallest subnormal: adding it does the
  // rounding.
  static constexpr std::uint32_t kMagic = kRebias + (std::uint32_t{kShift + 1} << 23);
  static constexpr float kMagicValue = std::bit_cast<float>(kMagic);

  static constexpr std::uint32_t select(bool first, std::uint32_t a, std::uint32_t b) {
    return b ^ ((a ^ b) & (0U - std::uint32_t{first}));
  }

  // The magnitude, rounded to nearest even, with no upper limit.
  static std::uint32_t round(float value) {
    const std::uint32_t magnitude = pun<std::uint32_t>(value) & kFloatMagnitude;
    const std::uint32_t half = (1U << (kShift - 1)) - 1 + ((magnitude >> kShift) & 1);
    const std::uint32_t normal = (magnitude - kRebias + half) >> kShift;
    if constexpr (kRebias == 0) return normal;
    const std::uint32_t subnormal =
        pun<std::uint32_t>(pun<float>(magnitude) + kMagicValue) - kMagic;
    return select(magnitude < kRebias + (1U << 23), subnormal, normal);
  }
};

template <class T>
struct FormatOf;
template <>
struct FormatOf<Float16> : SmallFloatFormat<DType::float16, 5, 10> {};
template <>
struct FormatOf<BFloat16> : SmallFloatFormat<DType::bfloat16, 8, 7> {};
template <>
struct FormatOf<Float8E4M3> : SmallFloatFormat<DType::float8_e4m3, 4, 3> {};
template <>
struct FormatOf<Float8E5M2> : SmallFloatFormat<DType::float8_e5m2, 5, 2> {};

}  // namespace ranksim::model
