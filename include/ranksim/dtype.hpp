#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace ranksim {

// Every NCCL dtype, and bool.
enum class DType : std::uint8_t {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
  float8_e4m3,
  float8_e5m2,
  boolean,
};

// The name that reports use: "float32", "bool".
[[nodiscard]] std::string_view name_of(DType dtype);

namespace detail {
inline constexpr std::array<std::uint8_t, 13> kElementBytes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1, 1};
}  // namespace detail

// Bytes per element.
[[nodiscard]] constexpr std::size_t size_of(DType dtype) {
  return detail::kElementBytes[static_cast<std::size_t>(dtype)];
}

[[nodiscard]] constexpr bool is_floating(DType dtype) {
  return dtype >= DType::float16 && dtype <= DType::float8_e5m2;
}

namespace detail {

[[nodiscard]] std::uint16_t encode_small_float(DType dtype, double value);
[[nodiscard]] float decode_small_float(DType dtype, std::uint16_t bits);

// Storage for a float type that C++20 lacks. It rounds to nearest even, and computes as float.
template <DType kDType>
class SmallFloat {
 public:
  using Bits = std::conditional_t<size_of(kDType) == 1, std::uint8_t, std::uint16_t>;
  static constexpr DType kType = kDType;

  SmallFloat() = default;
  explicit SmallFloat(double value) : bits_(static_cast<Bits>(encode_small_float(kDType, value))) {}
  operator float() const { return decode_small_float(kDType, bits_); }

 private:
  Bits bits_ = 0;
};

template <class T>
inline constexpr bool kIsSmallFloat = false;
template <DType kDType>
inline constexpr bool kIsSmallFloat<SmallFloat<kDType>> = true;

}  // namespace detail

using Float16 = detail::SmallFloat<DType::float16>;
using BFloat16 = detail::SmallFloat<DType::bfloat16>;
using Float8E4M3 = detail::SmallFloat<DType::float8_e4m3>;
using Float8E5M2 = detail::SmallFloat<DType::float8_e5m2>;

// A C++ type that has a dtype. NCCL has no 16-bit integers.
template <class T>
concept Element = detail::kIsSmallFloat<T> || std::is_same_v<T, float> ||
    std::is_same_v<T, double> ||(std::is_integral_v<T> && !std::is_const_v<T> &&
                                 (sizeof(T) == 1 || sizeof(T) == 4 || sizeof(T) == 8));

template <Element T>
[[nodiscard]] constexpr DType dtype_of() {
  if constexpr (detail::kIsSmallFloat<T>) {
    return T::kType;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  } else {
    return std::is_signed_v<T> ? DType::int64 : DType::uint64;
  }
}

}  // namespace ranksim
