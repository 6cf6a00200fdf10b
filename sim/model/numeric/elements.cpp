#include "sim/model/numeric/elements.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "sim/model/numeric/rounding.hpp"
#include "sim/model/numeric/small_float.hpp"

namespace ranksim {
namespace {

// Rounds to odd, after which rounding again to a narrower format gives what one rounding would.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (std::isnan(value) || static_cast<double>(nearest) == value) return nearest;
  auto bits = std::bit_cast<std::uint32_t>(nearest);
  if (std::abs(static_cast<double>(nearest)) > std::abs(value)) --bits;
  return std::bit_cast<float>(bits | 1);
}

}  // namespace

std::uint16_t detail::encode_small_float(DType dtype, double value) {
  const std::uint16_t nearest = model::visit_dtype(dtype, [&]<class T>(T) -> std::uint16_t {
    if constexpr (kIsSmallFloat<T>) return model::FormatOf<T>::encode(round_to_odd(value));
    return 0;
  });
  return model::RoundingScope::redirect(dtype, value, nearest);
}

float detail::decode_small_float(DType dtype, std::uint16_t bits) {
  return model::visit_dtype(dtype, [&]<class T>(T) -> float {
    if constexpr (kIsSmallFloat<T>) {
      return model::FormatOf<T>::decode(static_cast<typename T::Bits>(bits));
    }
    return 0;
  });
}

namespace model {

double epsilon_of(DType dtype) {
  switch (dtype) {
    case DType::float64: return 0x1p-52;
    case DType::float32: return 0x1p-23;
    case DType::float16: return 0x1p-10;
    case DType::bfloat16: return 0x1p-7;
    case DType::float8_e4m3: return 0x1p-3;
    case DType::float8_e5m2: return 0x1p-2;
    default: return 0;
  }
}

std::string format_float(double value, DType dtype) {
  if (std::isnan(value)) return "nan";
  std::string text = dtype == DType::float64 ? fmt::format("{}", value)
                                             : fmt::format("{}", static_cast<float>(value));
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

std::string format_element(DType dtype, const std::byte* element) {
  if (dtype == DType::boolean) return *element != std::byte{0} ? "True" : "False";
  return visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return std::to_string(load<T>(element));
    } else {
      return format_float(load<T>(element), dtype);
    }
  });
}

std::string format_elements(DType dtype, const std::byte* elements, std::size_t count) {
  constexpr std::size_t kShown = 4;
  std::string text = "[";
  for (std::size_t i = 0; i < std::min(count, kShown); ++i) {
    if (i != 0) text += ", ";
    text += format_element(dtype, elements + i * size_of(dtype));
  }
  return text + (count > kShown ? ", ...]" : "]");
}

}  // namespace model
}  // namespace ranksim
