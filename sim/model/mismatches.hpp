#pragma once

#include <span>

#include "sim/model/reduce.hpp"
#include "sim/model/state.hpp"

namespace ranksim::model {

// Findings about calls that met. Those that take a group describe the collective that it holds.

[[nodiscard]] Finding describe_mismatch(const State& state, const Group& group, FindingKind kind);
[[nodiscard]] Finding describe_loss(const State& state, const Group& group,
                                    const NumericLoss& loss);
[[nodiscard]] Finding describe_swap(const State& state, const Group& group,
                                    const SwapWatch::Swap& swap);

[[nodiscard]] Finding describe_clash(const State& state, const Group& group,
                                     const KeyWatch::Clash& clash);

// The pairs are broken in one way, and the first is the one that the message names.
[[nodiscard]] Finding describe_pairs(const State& state, std::span<const BrokenPair> pairs);

}  // namespace ranksim::model
