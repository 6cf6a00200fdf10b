#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ranksim/outcome.hpp"

namespace ranksim::report {

struct Timeline {
  std::string svg;  // in which the i-th call links to "#call<i>"
  std::vector<std::pair<const detail::Lane*, const detail::Lane::Step*>> calls;
};

// A lane for each set of ranks that agree, with the finding's calls marked and its waits as arrows.
[[nodiscard]] Timeline draw_timeline(const std::vector<detail::Lane>& lanes,
                                     const Finding& finding);

}  // namespace ranksim::report
