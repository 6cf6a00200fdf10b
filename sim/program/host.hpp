#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ranksim/outcome.hpp"
#include "sim/model/allowances.hpp"

namespace ranksim::program {

struct Plan {
  std::vector<std::string> words;  // the program and its arguments
  int ranks = 2;
  bool process_per_rank = false;
  std::uint64_t seed = 0;
  bool strict = false;
  double timeout_s = 60;
  std::function<void()> check_interrupt{};
  std::vector<model::Allowance> allowances{};
  std::optional<double> time_s{};
};

// Runs an NCCL program on virtual GPUs, each a rank. Nothing that it started is left afterwards.
// Throws InputError.
[[nodiscard]] Outcome run_program(const Plan& plan);

}  // namespace ranksim::program
