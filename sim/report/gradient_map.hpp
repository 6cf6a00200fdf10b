#pragma once

#include <string>

#include "ranksim/outcome.hpp"

namespace ranksim::report {

// A section of the HTML page: a cell for each layer and step, as dark as its error is large.
[[nodiscard]] std::string draw_gradient_errors(const detail::GradientErrors& errors);

}  // namespace ranksim::report
