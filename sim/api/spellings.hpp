#pragma once

#include <optional>
#include <string_view>

#include "ranksim/scalar.hpp"

namespace ranksim::api {

// "float32", "torch.float32", "np.float32", "fp32", "F32" and the like.
[[nodiscard]] std::optional<DType> parse_dtype(std::string_view text);

// An integer, a float, true or false, as a Python number.
[[nodiscard]] std::optional<Scalar> parse_scalar(std::string_view text);

}  // namespace ranksim::api
