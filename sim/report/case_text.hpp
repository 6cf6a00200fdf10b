#pragma once

#include <string>

#include "ranksim/scenario.hpp"
#include "sim/cases/case.hpp"

namespace ranksim::report {

// "2 ranks; rank 0 has [np.bool_ True], rank 1 has no batches". A large case is cut short.
[[nodiscard]] std::string describe_case(const detail::ScenarioSpec& spec, const cases::Case& input);

}  // namespace ranksim::report
