#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/judge/compare.hpp"
#include "sim/judge/trials.hpp"

namespace ranksim::judge {

// Results that were found wrong, and what is known of them.
struct WrongResults {
  const Trial& trial;
  const Result& expected;
  const Leeway& leeway;
  std::vector<int> ranks;            // ascending, and at least one
  std::string path;                  // where the first of them first differs
  std::optional<double> rounding{};  // how far that moves the value, if it would cover the gap
  bool by_batching = false;          // the expected result is that of all rows in one batch
};

// Its notes name a cause only where a run of the code has shown one, and only a standard that asks
// for an explanation pays for such runs.
[[nodiscard]] Finding describe_wrong_results(Trials& trials, const Standard& standard,
                                             const WrongResults& wrong);

// For a case that raises on one rank, where the same rows in one batch do not.
[[nodiscard]] std::string blame_batching(Trials& trials, const Standard& standard);

}  // namespace ranksim::judge
