#pragma once

#include <string>
#include <string_view>

#include "ranksim/outcome.hpp"

namespace ranksim::report {

// One page that needs no script and no network. Its size does not grow with the ranks.
[[nodiscard]] std::string render_html(const Outcome& outcome);

// The same frame round a report that is only text.
[[nodiscard]] std::string render_html(std::string_view title, std::string_view text);

}  // namespace ranksim::report
