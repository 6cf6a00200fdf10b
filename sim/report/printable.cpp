#include "sim/report/printable.hpp"

#include <fmt/format.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <bit>

namespace ranksim::report {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

bool is_harmless(char32_t code) {
  const auto within = [code](char32_t low, char32_t high) { return code >= low && code <= high; };
  return code >= 0x20 && !within(0x7f, 0x9f) && !within(0x2028, 0x202e) &&
         !within(0x2066, 0x2069) && !within(0xfffe, 0xffff);
}

// The length in bytes of the harmless character at the front, or 0.
std::size_t harmless_length(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  unsigned code = 0;
  return rapidjson::UTF8<>::Decode(stream, &code) && is_harmless(code) ? stream.Tell() : 0;
}

}  // namespace

std::string printable(std::string_view text, std::size_t most) {
  std::string safe;
  for (std::size_t characters = 0; !text.empty(); ++characters) {
    if (characters == most) return safe + "...";
    const std::size_t length = harmless_length(text);
    if (length != 0) {
      safe += text.substr(0, length);
    } else if (text[0] == '\n') {
      safe += "\\n";
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string escaped(std::string_view text, std::size_t most) {
  std::string safe;
  for (const char letter : printable(text, most)) {
    switch (letter) {
      case '&': safe += "&amp;"; break;
      case '<': safe += "&lt;"; break;
      case '>': safe += "&gt;"; break;
      case '"': safe += "&quot;"; break;
      default: safe += letter;
    }
  }
  return safe;
}

std::string escaped_lines(std::string_view text) {
  std::string lines;
  for (std::size_t end = 0; !text.empty(); text.remove_prefix(std::min(end + 1, text.size()))) {
    end = std::min(text.find('\n'), text.size());
    lines += escaped(text.substr(0, end)) + "\n";
  }
  return lines;
}

std::size_t width_of(std::string_view text) {
  return text.size() -
         static_cast<std::size_t>(std::count_if(text.begin(), text.end(), is_continuation));
}

}  // namespace ranksim::report
