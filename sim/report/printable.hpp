#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ranksim::report {

// Users' text made safe for one line of a terminal or an XML file: control characters, direction
// overrides and bytes that are not UTF-8 become escapes such as \n and \x1b. Past `most`
// characters it is cut, and ends in "...".
[[nodiscard]] std::string printable(std::string_view text, std::size_t most = std::string::npos);

// Printable text that also stays text in XML and HTML, within quotes too.
[[nodiscard]] std::string escaped(std::string_view text, std::size_t most = std::string::npos);

// The same for each line, with a line break after each.
[[nodiscard]] std::string escaped_lines(std::string_view text);

// The number of characters in printable text.
[[nodiscard]] std::size_t width_of(std::string_view text);

}  // namespace ranksim::report
