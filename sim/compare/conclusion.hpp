#pragma once

#include <span>

#include "ranksim/outcome.hpp"
#include "sim/compare/causes.hpp"
#include "sim/compare/dependence.hpp"
#include "sim/model/allowances.hpp"

namespace ranksim::compare {

struct Terms {
  bool strict = false;
  std::span<const model::Allowance> allowances{};
  bool expects = false;           // the user has named lines that must be compared
  double epsilon = 0;             // of the coarsest floats that were reduced
  bool has_broken_probe = false;  // a run with another clock, or with changed results, failed
};

// Adds to the clean outcome of the many ranks what their comparison with one shows.
void conclude(Outcome& outcome, const Runs& runs, const Dependence& dependence, const Terms& terms);

}  // namespace ranksim::compare
