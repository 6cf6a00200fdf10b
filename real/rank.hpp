#pragma once

#include <cstdint>

#include "ranksim/run.hpp"
#include "real/library.hpp"
#include "real/record.hpp"

namespace ranksim::real {

// The whole life of a rank's process: connects, runs the body with its calls recorded in the log,
// leaves its result in the store under `prefix` + "result-RANK", and stays until its parent's
// order.
[[noreturn]] void be_rank(const Driver& driver, Connection connection, std::uint64_t rng_seed,
                          const detail::RankBody& body, Log& log);

}  // namespace ranksim::real
