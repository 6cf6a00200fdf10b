#pragma once

#include <optional>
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
[[nodiscard]] Finding describe_grouping(const State& state, const Group& group);

[[nodiscard]] Finding describe_clash(const State& state, const Group& group,
                                     const KeyWatch::Clash& clash);

// For a run that ended out of step: the first call that two members reached by different paths, if
// one of them went on to take the other's path.
[[nodiscard]] std::optional<Finding> describe_parting(const State& state, const Group& group);

// The pairs are broken in one way, and the first is the one that the message names.
[[nodiscard]] Finding describe_pairs(const State& state, std::span<const BrokenPair> pairs);

}  // namespace ranksim::model
