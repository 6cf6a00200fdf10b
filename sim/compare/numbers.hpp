#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "ranksim/finding.hpp"
#include "sim/compare/causes.hpp"
#include "sim/compare/dependence.hpp"

namespace ranksim::compare {

// What came of the numbers that rank 0 reported.
struct NumberVerdicts {
  std::vector<Finding> findings;  // one for each place that prints, in the order of the run
  std::uint64_t agreed = 0;
  bool has_expected = false;  // a line that --expect matches
  std::uint64_t unjudged = 0;
  std::set<std::string> unjudged_at;
  std::set<std::string> untried_at;  // of those that differ, and that no experiment came to
  std::map<std::string, std::set<std::string>> excused;  // places, by the reason
};

[[nodiscard]] NumberVerdicts judge_numbers(const Runs& runs, const Dependence& dependence,
                                           double epsilon);

}  // namespace ranksim::compare
