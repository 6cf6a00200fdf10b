#pragma once

#include <memory>
#include <vector>

#include "sim/model/warnings.hpp"

namespace ranksim::model {

// Watches calls that agree and go ahead, for a fault that would stop no rank. Each file NAME.cpp in
// this folder defines `std::unique_ptr<Check> check_NAME()`, and the build lists them.
class Check {
 public:
  virtual ~Check() = default;

  // Before a collective's data moves.
  virtual void watch(const State& state, const Group& group, Meeting calls, Warnings& warnings) = 0;

  // Whether it also needs the meetings of like calls from one line, with no label, stack or
  // grouping. If no check does, those take a quicker path.
  [[nodiscard]] virtual bool watches_plain_meetings() const { return true; }

  // Adds what only the end of the run shows.
  virtual void conclude(const State& /*state*/, std::vector<Finding>& /*findings*/) const {}

  // May add a cause to all that the run has found.
  virtual void explain(const State& /*state*/, std::vector<Finding>& /*findings*/) const {}
};

using Checks = std::vector<std::unique_ptr<Check>>;

[[nodiscard]] Checks make_checks();

}  // namespace ranksim::model
