#pragma once

#include <cstddef>

#include "ranksim/dtype.hpp"
#include "ranksim/op.hpp"

namespace ranksim::model {

// The element-wise steps of a reduction. Each rounds once to the dtype, and lanes never mix, so
// the bits do not depend on the vector width. Each returns whether any element left the dtype's
// range, or is not finite.

// total[i] = op(total[i], next[i])
using CombineKernel = bool (*)(std::byte* total, const std::byte* next, std::size_t count);

// `op` is not avg or premul_sum, which are made of a sum and one of the steps below.
[[nodiscard]] CombineKernel combine_kernel(Rules rules, DType dtype, Op op);

// out[i] = in[i] * factor, with the factor first rounded to the dtype.
bool scale_elements(DType dtype, std::byte* out, const std::byte* in, std::size_t count,
                    double factor);

// Integers round toward zero; for them it returns whether any had a remainder.
bool divide_elements(DType dtype, std::byte* data, std::size_t count, std::size_t divisor);

}  // namespace ranksim::model
