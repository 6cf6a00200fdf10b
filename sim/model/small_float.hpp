#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "ranksim/dtype.hpp"

namespace ranksim::model {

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

  static constexpr float decode(Bits bits) {
    const std::uint32_t magnitude = bits & kNan;
    std::uint32_t wide = (magnitude << kShift) + kRebias;
    if constexpr (kRebias != 0) {
      const float subnormal = std::bit_cast<float>(kMagic + magnitude) - kMagicValue;
      wide = magnitude < (1U << kMantissaBits) ? std::bit_cast<std::uint32_t>(subnormal) : wide;
    }
    const bool infinite = kHasInfinity && magnitude == kInfinity;
    wide = magnitude > kLargest ? (infinite ? kFloatInfinity : kFloatNan) : wide;
    return std::bit_cast<float>(wide | (std::uint32_t{bits} >> kSignShift << 31));
  }

  static constexpr Bits encode(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t sign = bits >> 31 << kSignShift;
    const std::uint32_t narrow = std::min(round(value), kSaturates ? kLargest : kInfinity);
    return static_cast<Bits>((bits & kFloatMagnitude) > kFloatInfinity ? kNan : narrow | sign);
  }

  // Whether the value is NaN, or rounds past the largest finite number.
  static constexpr bool out_of_range(float value) { return round(value) > kLargest; }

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

  // The magnitude, rounded to nearest even, with no upper limit.
  static constexpr std::uint32_t round(float value) {
    const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & kFloatMagnitude;
    const std::uint32_t half = (1U << (kShift - 1)) - 1 + ((magnitude >> kShift) & 1);
    const std::uint32_t normal = (magnitude - kRebias + half) >> kShift;
    if constexpr (kRebias == 0) return normal;
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + kMagicValue) - kMagic;
    return magnitude < kRebias + (1U << 23) ? subnormal : normal;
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
