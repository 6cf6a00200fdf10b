#pragma once

#include <cstddef>
#include <type_traits>

#include "ranksim/op.hpp"
#include "sim/model/numeric/elements.hpp"

namespace ranksim::real {

// Raw Gloo takes the arithmetic from its caller. This is written apart from the model's kernels, so
// that each is a check on the other.

using GlooReduction = void (*)(void* out, const void* a, const void* b, std::size_t count);

template <class T, Op kOp>
T gloo_combine(T a, T b) {
  if constexpr (kOp == Op::max) return a < b ? b : a;
  if constexpr (kOp == Op::min) return b < a ? b : a;
  if constexpr (std::is_integral_v<T>) {
    const auto x = static_cast<std::uint64_t>(+a);
    const auto y = static_cast<std::uint64_t>(+b);
    return static_cast<T>(kOp == Op::sum       ? x + y
                          : kOp == Op::prod    ? x * y
                          : kOp == Op::bit_and ? x & y
                          : kOp == Op::bit_or  ? x | y
                                               : x ^ y);
  } else {
    return static_cast<T>(kOp == Op::sum ? a + b : a * b);
  }
}

template <class T, Op kOp>
void gloo_reduce(void* out, const void* a, const void* b, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] =
        gloo_combine<T, kOp>(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
  }
}

// An average is a sum, which `gloo_divide` then finishes.
inline GlooReduction gloo_reduction(DType dtype, Op op) {
  return model::visit_dtype(dtype, [op]<class T>(T) -> GlooReduction {
    switch (op) {
      case Op::prod: return gloo_reduce<T, Op::prod>;
      case Op::max: return gloo_reduce<T, Op::max>;
      case Op::min: return gloo_reduce<T, Op::min>;
      case Op::bit_and: return gloo_reduce<T, Op::bit_and>;
      case Op::bit_or: return gloo_reduce<T, Op::bit_or>;
      case Op::bit_xor: return gloo_reduce<T, Op::bit_xor>;
      default: return gloo_reduce<T, Op::sum>;
    }
  });
}

inline void gloo_divide(DType dtype, std::byte* data, std::size_t count, int divisor) {
  model::visit_dtype(dtype, [&]<class T>(T) {
    for (std::size_t i = 0; i < count; ++i) {
      model::store(data, i, static_cast<T>(static_cast<double>(model::load<T>(data, i)) / divisor));
    }
  });
}

}  // namespace ranksim::real
