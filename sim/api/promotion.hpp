#pragma once

#include <span>

#include "ranksim/scalar.hpp"

namespace ranksim::api {

// Which type a mix of types becomes in Python, NumPy 2 and PyTorch. Where they would choose int16,
// which has no DType, these choose int32.

enum class Category : std::uint8_t { boolean, integer, floating };

[[nodiscard]] Category category_of(DType dtype);

// The type of `a + b`.
[[nodiscard]] ScalarType promote(ScalarType a, ScalarType b);

// `torch.promote_types`.
[[nodiscard]] DType promote_tensors(DType a, DType b);

// The dtype of `torch.tensor(values)`. Throws where PyTorch raises.
[[nodiscard]] DType infer_dtype(std::span<const Scalar> values);

}  // namespace ranksim::api
