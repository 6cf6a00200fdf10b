#include "sim/api/promotion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace ranksim::api {
namespace {

using Origin = ScalarType::Origin;

bool is_unsigned(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::uint32 || dtype == DType::uint64;
}

DType promote_integers(DType a, DType b) {
  if (is_unsigned(a) == is_unsigned(b)) return size_of(a) >= size_of(b) ? a : b;
  if (is_unsigned(a)) std::swap(a, b);
  if (size_of(a) > size_of(b)) return a;
  if (b == DType::uint64) return DType::float64;
  return b == DType::uint8 ? DType::int32 : DType::int64;
}

// NumPy widens a float until it can hold the integer; PyTorch never does.
DType promote_numpy(DType a, DType b) {
  if (category_of(a) > category_of(b)) std::swap(a, b);
  const bool mixed = category_of(a) == Category::integer && category_of(b) == Category::floating;
  return mixed && size_of(a) > 1 ? DType::float64 : promote_tensors(a, b);
}

DType tensor_dtype_of(ScalarType type) { return type == kPyFloat ? DType::float32 : type.dtype; }

}  // namespace

Category category_of(DType dtype) {
  if (dtype == DType::boolean) return Category::boolean;
  return is_floating(dtype) ? Category::floating : Category::integer;
}

DType promote_tensors(DType a, DType b) {
  if (a == b) return a;
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  if (category_of(a) == Category::integer) return promote_integers(a, b);
  if (size_of(a) == size_of(b)) return DType::float32;
  return size_of(a) > size_of(b) ? a : b;
}

ScalarType promote(ScalarType a, ScalarType b) {
  if (a.origin < b.origin) std::swap(a, b);
  if (a.origin == Origin::python) return a == kPyFloat || b == kPyFloat ? kPyFloat : kPyInt;
  if (a.origin == b.origin) {
    return {a.origin, a.origin == Origin::numpy ? promote_numpy(a.dtype, b.dtype)
                                                : promote_tensors(a.dtype, b.dtype)};
  }
  // The weaker side counts only when it is of a higher category, and then brings the default dtype.
  if (category_of(b.dtype) <= category_of(a.dtype)) return a;
  if (category_of(b.dtype) == Category::integer) return {a.origin, DType::int64};
  return {a.origin, a.origin == Origin::numpy ? DType::float64 : DType::float32};
}

DType infer_dtype(std::span<const Scalar> values) {
  if (values.empty()) return DType::float32;
  DType dtype = tensor_dtype_of(values[0].type());
  for (const Scalar& value : values) dtype = promote_tensors(dtype, tensor_dtype_of(value.type()));

  const auto has = [&](ScalarType type) {
    return std::any_of(values.begin(), values.end(),
                       [&](const Scalar& value) { return value.type() == type; });
  };
  const bool has_float = std::any_of(values.begin(), values.end(), [](const Scalar& value) {
    return is_floating(value.type().dtype);
  });
  for (const ScalarType refused : {numpy_type(DType::boolean), numpy_type(DType::uint64)}) {
    if (!has_float && dtype != DType::boolean && has(refused)) {
      throw std::invalid_argument(
          fmt::format("PyTorch cannot put an {} into a tensor of integers", name_of(refused)));
    }
  }
  return dtype;
}

}  // namespace ranksim::api
