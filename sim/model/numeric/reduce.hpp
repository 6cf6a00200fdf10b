#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "sim/model/call.hpp"

namespace ranksim::model {

// What a reduction lost at the first element where it lost anything.
struct NumericLoss {
  bool floored = false;  // an integer average; otherwise an overflow
  std::size_t index = 0;
  std::string result;
};

struct ReduceJob {
  Rules rules = Rules::nccl;
  DType dtype = DType::float32;
  Op op = Op::sum;
  std::span<const Port> inputs{};
  std::span<const double> scales{};  // of each input, for premul_sum
  std::size_t first_input = 0;       // they are folded in ring order from here
  std::size_t offset = 0;            // into each input, in elements
  std::size_t count = 0;
  std::span<const Port> outputs{};
};

// An output may be the very memory that it is reduced from. The bits depend only on the job: NaNs
// come out in one form, whatever the processor makes of them.
std::optional<NumericLoss> reduce(const ReduceJob& job);

}  // namespace ranksim::model
