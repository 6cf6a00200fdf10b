#pragma once

#include <optional>
#include <vector>

#include "sim/judge/trials.hpp"

namespace ranksim::judge {

inline constexpr const char* kReferenceNote =
    "This was the one-rank run, with all the data, that results are compared with.";

// Runs a case, and judges it against the reference: one rank that is given each row once.
//
// A result that differs from the reference is right where rounding explains the difference, or
// where it lists the same rows in another order. Where chance or the order of the batches may
// explain it, or nothing could be compared, the case is undecided, and its grounds say why.
//
// An exception, NaN or infinity of the reference's own is a finding, unless the same rows in one
// batch give it too, or it comes from an empty batch.
[[nodiscard]] Outcome judge(Trials& trials, const Standard& standard);

// The same judgement of results that came from a real library. What is wrong, if anything.
[[nodiscard]] std::optional<std::string> judge(Trials& trials, const Standard& standard,
                                               std::vector<Result> results);

// For a case that has rows and empty batches: whether one rank does worse with the empty ones.
[[nodiscard]] bool refuses_empty_batches(Trials& trials);

}  // namespace ranksim::judge
