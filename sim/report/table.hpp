#pragma once

#include <string>
#include <vector>

namespace ranksim::report {

using Row = std::vector<std::string>;

// Lines with the cells in columns, two spaces apart. The first row is the heading, and a column
// with nothing below its heading is left out. The cells must be printable.
[[nodiscard]] std::vector<std::string> lay_out(const std::vector<Row>& rows);

}  // namespace ranksim::report
