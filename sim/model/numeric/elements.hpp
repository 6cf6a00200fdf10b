#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

#include "ranksim/dtype.hpp"

namespace ranksim::model {

inline constexpr int kDTypeCount = static_cast<int>(DType::boolean) + 1;

// Calls `visitor(T{})` with the C++ type of a dtype. A bool is visited as a byte, because Gloo's
// sums leave other values than 0 and 1 in it.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::int8: return visitor(std::int8_t{});
    case DType::int32: return visitor(std::int32_t{});
    case DType::uint32: return visitor(std::uint32_t{});
    case DType::int64: return visitor(std::int64_t{});
    case DType::uint64: return visitor(std::uint64_t{});
    case DType::float16: return visitor(Float16{});
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::float8_e4m3: return visitor(Float8E4M3{});
    case DType::float8_e5m2: return visitor(Float8E5M2{});
    case DType::uint8:
    case DType::boolean: break;
  }
  return visitor(std::uint8_t{});
}

template <class T>
T load(const std::byte* elements, std::size_t index = 0) {
  T value;
  std::memcpy(&value, elements + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(std::byte* elements, std::size_t index, T value) {
  std::memcpy(elements + index * sizeof(T), &value, sizeof(T));
}

// memmove that allows null when there is nothing to copy, and is inline for the usual tiny buffers.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  if (size >= 8 && size <= 16) {
    const auto head = load<std::uint64_t>(from);
    const auto tail = load<std::uint64_t>(from + size - 8);
    store(to, 0, head);
    store(to + size - 8, 0, tail);
  } else if (size != 0 && to != from) {
    std::memmove(to, from, size);
  }
}

// The gap between 1 and the next number of a float dtype; 0 for the other dtypes.
[[nodiscard]] double epsilon_of(DType dtype);

// A float as Python prints it, with as few digits as tell it apart within its dtype.
[[nodiscard]] std::string format_float(double value, DType dtype);

[[nodiscard]] std::string format_element(DType dtype, const std::byte* element);

// "[1.5, 2.0, ...]": the first few.
[[nodiscard]] std::string format_elements(DType dtype, const std::byte* elements,
                                          std::size_t count);

}  // namespace ranksim::model
