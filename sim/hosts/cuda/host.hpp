#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ranksim/outcome.hpp"
#include "sim/options/flags.hpp"

namespace ranksim::cuda {

// Runs an NCCL program, given with its arguments, on virtual GPUs that are each a rank. Nothing
// that it started is left afterwards. Throws InputError.
[[nodiscard]] Outcome run_program(const std::vector<std::string>& words,
                                  const options::Options& options);

}  // namespace ranksim::cuda
