#include "sim/report/table.hpp"

#include <algorithm>

#include "sim/report/printable.hpp"

namespace ranksim::report {

std::vector<std::string> lay_out(const std::vector<Row>& rows) {
  std::vector<std::string> lines(rows.size());
  for (std::size_t column = 0; column < rows.front().size(); ++column) {
    std::size_t width = 0;
    for (std::size_t i = 1; i < rows.size(); ++i)
      width = std::max(width, width_of(rows[i][column]));
    if (width == 0) continue;
    width = std::max(width, width_of(rows.front()[column]));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      lines[i].append(rows[i][column]).append(width + 2 - width_of(rows[i][column]), ' ');
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace ranksim::report
