#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "ranksim/dtype.hpp"

namespace ranksim {

// What Python's `type(x)` would tell about a number, with the dtype that holds it.
struct ScalarType {
  enum class Origin : std::uint8_t { python, numpy, tensor };

  Origin origin = Origin::python;
  DType dtype = DType::int64;

  friend bool operator==(ScalarType, ScalarType) = default;
};

inline constexpr ScalarType kPyBool{ScalarType::Origin::python, DType::boolean};
inline constexpr ScalarType kPyInt{ScalarType::Origin::python, DType::int64};
inline constexpr ScalarType kPyFloat{ScalarType::Origin::python, DType::float64};

// A NumPy scalar, such as np.float32.
[[nodiscard]] constexpr ScalarType numpy_type(DType dtype) {
  return {ScalarType::Origin::numpy, dtype};
}

// A torch tensor with no dimensions.
[[nodiscard]] constexpr ScalarType tensor_type(DType dtype) {
  return {ScalarType::Origin::tensor, dtype};
}

// "int", "np.bool_", "torch.float32".
[[nodiscard]] std::string name_of(ScalarType type);

// A number as Python metric code holds it. Arithmetic promotes as Python, NumPy 2 and PyTorch do,
// and throws where they raise. A Python int is limited to 64 bits, and throws past them.
class Scalar {
 public:
  Scalar() = default;

  // A C++ bool, integer or float becomes a Python one.
  template <class T>
  requires std::is_arithmetic_v<T> Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      type_ = kPyFloat;
      bits_ = std::bit_cast<std::uint64_t>(static_cast<double>(value));
    } else {
      type_ = std::is_same_v<T, bool> ? kPyBool : kPyInt;
      bits_ = static_cast<std::uint64_t>(+value);
      if (std::is_unsigned_v<T> && bits_ > INT64_MAX) type_ = numpy_type(DType::uint64);
    }
  }

  // A cast: floats round or truncate, and integers wrap. `Scalar(numpy_type(DType::boolean),
  // true)`.
  Scalar(ScalarType type, Scalar value);

  [[nodiscard]] ScalarType type() const { return type_; }

  // The value as a C++ type, cast by the same rules.
  template <Element T>
  [[nodiscard]] T as() const {
    if constexpr (std::is_same_v<T, bool>) {
      return to_double() != 0;
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(to_integer_bits());
    } else {
      return static_cast<T>(to_double());
    }
  }

  friend Scalar operator+(Scalar a, Scalar b);
  friend Scalar operator-(Scalar a, Scalar b);
  friend Scalar operator*(Scalar a, Scalar b);
  friend Scalar operator/(Scalar a, Scalar b);  // true division
  friend Scalar operator-(Scalar a);
  Scalar& operator+=(Scalar other) { return *this = *this + other; }
  Scalar& operator-=(Scalar other) { return *this = *this - other; }
  Scalar& operator*=(Scalar other) { return *this = *this * other; }
  Scalar& operator/=(Scalar other) { return *this = *this / other; }

  // Values are compared, whatever their types.
  friend std::partial_ordering operator<=>(Scalar a, Scalar b);
  friend bool operator==(Scalar a, Scalar b) { return std::is_eq(a <=> b); }

 private:
  [[nodiscard]] double to_double() const {
    if (is_floating(type_.dtype)) return std::bit_cast<double>(bits_);
    if (type_.dtype == DType::uint64) return static_cast<double>(bits_);
    return static_cast<double>(static_cast<std::int64_t>(bits_));
  }
  [[nodiscard]] std::uint64_t to_integer_bits() const;

  ScalarType type_;
  std::uint64_t bits_ = 0;  // a double, or an integer extended to 64 bits
};

// The value alone, as Python prints it: "True", "3", "0.5".
[[nodiscard]] std::string to_string(Scalar value);
std::ostream& operator<<(std::ostream& out, Scalar value);

}  // namespace ranksim
