#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "ranksim/finding.hpp"
#include "sim/model/call.hpp"

namespace ranksim::model {

// The calls that meet in one collective, by member. Null stands for one who has not come.
using Meeting = std::span<const Call* const>;

// The first way in which calls that meet disagree: order, dtype, count, op, root, shape.
// Only `shape_mismatch` lets them go ahead.
[[nodiscard]] std::optional<FindingKind> find_mismatch(Meeting calls);
[[nodiscard]] std::optional<FindingKind> find_mismatch(const Call& send, const Call& recv,
                                                       Rules rules);

struct SplitMismatch {
  std::size_t sender;
  std::size_t receiver;
};

// The first pair in an all_to_all of which one sends what the other does not expect.
[[nodiscard]] std::optional<SplitMismatch> find_split_mismatch(Meeting calls);

}  // namespace ranksim::model
