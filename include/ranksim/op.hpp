#pragma once

#include <cstdint>
#include <string_view>

namespace ranksim {

// Whose contract and arithmetic a run follows. `gloo` means PyTorch's ProcessGroupGloo.
enum class Rules : std::uint8_t { nccl, gloo };

// The bitwise ops exist only under the gloo rules, and premul_sum only under the nccl rules.
enum class Op : std::uint8_t { sum, prod, max, min, avg, premul_sum, bit_and, bit_or, bit_xor };

[[nodiscard]] std::string_view name_of(Rules rules);
[[nodiscard]] std::string_view name_of(Op op);

// A reduce op as calls take it: any Op, or `premul_sum(scale)`.
struct Reduction {
  constexpr Reduction(Op reduce_op = Op::sum) : op(reduce_op) {}

  Op op;
  double scale = 1;
};

// A sum in which this rank's input is first multiplied by `scale`. Scales may differ by rank.
[[nodiscard]] constexpr Reduction premul_sum(double scale) {
  Reduction reduction(Op::premul_sum);
  reduction.scale = scale;
  return reduction;
}

}  // namespace ranksim
