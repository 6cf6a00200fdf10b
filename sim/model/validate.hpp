#pragma once

#include <optional>
#include <string>

#include "sim/model/call.hpp"

namespace ranksim::model {

// Whether a rule set can reduce a dtype with an op.
[[nodiscard]] bool can_reduce(Rules rules, DType dtype, Op op);

// Whether a rule set's collectives carry a dtype at all.
[[nodiscard]] bool can_carry(Rules rules, DType dtype);

// The checks that one rank can make alone, in a group of `size`. Returns what is wrong, as words
// that follow the call's name. For a valid call, it clears the sides of `buffers` that go unused.
[[nodiscard]] std::optional<std::string> validate(const Call& call, Buffers& buffers, int size,
                                                  Rules rules);

}  // namespace ranksim::model
