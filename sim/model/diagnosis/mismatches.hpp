#pragma once

#include <span>

#include "sim/model/numeric/reduce.hpp"
#include "sim/model/state.hpp"

namespace ranksim::model {

// Findings about calls that met. Those that take a group describe the collective that it holds.

[[nodiscard]] Finding describe_mismatch(const State& state, const Group& group, FindingKind kind);
[[nodiscard]] Finding describe_loss(const State& state, const Group& group,
                                    const NumericLoss& loss);

// For calls that look alike to the library, and carry different values.
[[nodiscard]] std::vector<std::string> advice_on_crossed_values();

// The pairs are broken in one way, and the first is the one that the message names.
[[nodiscard]] Finding describe_pairs(const State& state, std::span<const BrokenPair> pairs);

}  // namespace ranksim::model
