#pragma once

#include <span>
#include <string>
#include <vector>

#include "ranksim/outcome.hpp"

namespace ranksim::model {

// The findings that the user has decided to live with: KIND[@FILE[:LINE]].
struct Allowance {
  FindingKind kind = FindingKind::rank_error;
  std::string file{};  // the last parts of a path; empty for any
  int line = 0;        // 0 for any
};

// A place is met by any frame on any side of the finding.
[[nodiscard]] bool is_allowed(std::span<const Allowance> allowances, const Finding& finding);

// Puts a notice in the place of an allowed finding.
void note_allowed(Outcome& outcome, const Finding& finding);

}  // namespace ranksim::model
