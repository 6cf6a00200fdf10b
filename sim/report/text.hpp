#pragma once

#include <string>

#include "ranksim/outcome.hpp"

namespace ranksim::report {

// The report for people. It leads with the first cause, and fits one screen at any scale.
[[nodiscard]] std::string render_text(const Outcome& outcome, bool colour);

}  // namespace ranksim::report
