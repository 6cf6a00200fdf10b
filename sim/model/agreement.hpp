#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>

#include "ranksim/finding.hpp"
#include "sim/model/call.hpp"
#include "sim/model/operation.hpp"

namespace ranksim::model {

// The calls that meet in one collective, by member. Null stands for one who has not come.
using Meeting = std::span<const Call* const>;

template <class Predicate>
bool any_call(Meeting calls, Predicate predicate) {
  return std::any_of(calls.begin(), calls.end(),
                     [&](const Call* call) { return call != nullptr && predicate(*call); });
}

// The first way in which calls that meet disagree: order, dtype, count, op, root, shape.
// Only `shape_mismatch` lets them go ahead.
[[nodiscard]] std::optional<FindingKind> find_mismatch(Meeting calls);
[[nodiscard]] std::optional<FindingKind> find_mismatch(const Call& send, const Call& recv,
                                                       Rules rules);

// As when ranks take turns to contribute, each from a line of its own. The other ops have many
// values that count for nothing, so any of their inputs may be one.
[[nodiscard]] bool some_member_may_idle(Meeting calls, std::span<const Port> ports);

struct SplitMismatch {
  std::size_t sender;
  std::size_t receiver;
};

// The first pair in an all_to_all of which one sends what the other does not expect.
[[nodiscard]] std::optional<SplitMismatch> find_split_mismatch(Meeting calls);

}  // namespace ranksim::model
