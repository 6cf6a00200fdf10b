#pragma once

#include <vector>

#include "ranksim/outcome.hpp"
#include "sim/model/state.hpp"

namespace ranksim::model {

// The ranks' recent calls, with ranks that made the same ones folded together.
[[nodiscard]] std::vector<detail::Lane> fold_histories(const State& state);

}  // namespace ranksim::model
