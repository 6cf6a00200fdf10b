#include "ranksim/scalar.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <ostream>
#include <stdexcept>
#include <type_traits>

#include "sim/api/promotion.hpp"
#include "sim/model/numeric/elements.hpp"

namespace ranksim {
namespace {

using Origin = ScalarType::Origin;
__extension__ using Int128 = __int128;

Int128 exact_integer(Scalar value) {
  if (value.type().dtype == DType::uint64) return value.as<std::uint64_t>();
  return value.as<std::int64_t>();
}

// NumPy refuses a Python int that the result's dtype cannot hold.
void check_fits(Scalar operand, ScalarType result) {
  if (operand.type() != kPyInt || result.origin != Origin::numpy) return;
  if (Scalar(result, operand) != operand) {
    throw std::overflow_error(fmt::format("the Python int {} is out of range for {}",
                                          to_string(operand), name_of(result)));
  }
}

// PyTorch multiplies and divides a narrow float by a plain number in float32, so a count past
// float16's range does not turn into infinity first.
double factor_of(Scalar operand, ScalarType result) {
  if (result.origin == Origin::tensor && operand.type().origin != Origin::tensor &&
      result.dtype != DType::float64) {
    result.dtype = DType::float32;
  }
  return Scalar(result, operand).as<double>();
}

// `step` is applied to doubles or to 128-bit integers, and the result is cast back.
template <class Step>
Scalar compute(Scalar a, Scalar b, Step step) {
  const ScalarType type = api::promote(a.type(), b.type());
  if (type == kPyFloat) return step(a.as<double>(), b.as<double>());
  if (is_floating(type.dtype)) {
    return {type, step(Scalar(type, a).as<double>(), Scalar(type, b).as<double>())};
  }
  check_fits(a, type);
  check_fits(b, type);
  // Unsigned, so that the product of two huge uint64s wraps and is not undefined.
  __extension__ using Bits = unsigned __int128;
  const auto result = static_cast<Int128>(
      step(static_cast<Bits>(exact_integer(a)), static_cast<Bits>(exact_integer(b))));
  if (type == kPyInt && (result < INT64_MIN || result > INT64_MAX)) {
    throw std::overflow_error("a Scalar holds a Python int of at most 64 bits");
  }
  return {type, static_cast<std::int64_t>(result)};
}

}  // namespace

std::string name_of(ScalarType type) {
  if (type.origin == Origin::python) {
    return type == kPyBool ? "bool" : type == kPyInt ? "int" : "float";
  }
  if (type == numpy_type(DType::boolean)) return "np.bool_";
  return fmt::format("{}.{}", type.origin == Origin::numpy ? "np" : "torch", name_of(type.dtype));
}

Scalar::Scalar(ScalarType type, Scalar value) : type_(type) {
  if (type.dtype == DType::boolean) {
    bits_ = value.as<bool>() ? 1 : 0;
    return;
  }
  bits_ = model::visit_dtype(type.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<std::uint64_t>(value.as<T>());
    } else {
      return std::bit_cast<std::uint64_t>(static_cast<double>(value.as<T>()));
    }
  });
}

std::uint64_t Scalar::to_integer_bits() const {
  if (!is_floating(type_.dtype)) return bits_;
  const double value = to_double();
  if (!(value >= -0x1p63 && value < 0x1p64)) {
    throw std::overflow_error(fmt::format("cannot make an integer of {}", to_string(*this)));
  }
  return value < 0 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value))
                   : static_cast<std::uint64_t>(value);
}

Scalar operator+(Scalar a, Scalar b) { return compute(a, b, std::plus<>()); }

Scalar operator*(Scalar a, Scalar b) {
  const ScalarType type = api::promote(a.type(), b.type());
  if (is_floating(type.dtype)) return {type, factor_of(a, type) * factor_of(b, type)};
  return compute(a, b, std::multiplies<>());
}

Scalar operator-(Scalar a, Scalar b) {
  const ScalarType type = api::promote(a.type(), b.type());
  const bool any_bool = a.type().dtype == DType::boolean || b.type().dtype == DType::boolean;
  if (type.dtype == DType::boolean || (type.origin == Origin::tensor && any_bool)) {
    throw std::invalid_argument(
        fmt::format("cannot subtract {} from {}", name_of(b.type()), name_of(a.type())));
  }
  return compute(a, b, std::minus<>());
}

Scalar operator-(Scalar a) {
  if (is_floating(a.type().dtype)) return {a.type(), -a.as<double>()};
  if (a.type().dtype == DType::boolean && a.type().origin != Origin::python)
    throw std::invalid_argument(fmt::format("cannot negate {}", name_of(a.type())));
  return Scalar(a.type(), 0) - a;
}

Scalar operator/(Scalar a, Scalar b) {
  ScalarType type = api::promote(a.type(), b.type());
  if (type.origin == Origin::python && b == 0) throw std::domain_error("division by zero");
  if (!is_floating(type.dtype)) {
    type.dtype = type.origin == Origin::tensor ? DType::float32 : DType::float64;
  }
  return {type, factor_of(a, type) / factor_of(b, type)};
}

std::partial_ordering operator<=>(Scalar a, Scalar b) {
  if (is_floating(a.type().dtype) || is_floating(b.type().dtype)) {
    return a.as<double>() <=> b.as<double>();
  }
  return exact_integer(a) <=> exact_integer(b);
}

std::string to_string(Scalar value) {
  const DType dtype = value.type().dtype;
  if (dtype == DType::boolean) return value.as<bool>() ? "True" : "False";
  if (is_floating(dtype)) return model::format_float(value.as<double>(), dtype);
  if (dtype == DType::uint64) return std::to_string(value.as<std::uint64_t>());
  return std::to_string(value.as<std::int64_t>());
}

std::ostream& operator<<(std::ostream& out, Scalar value) { return out << to_string(value); }

}  // namespace ranksim
