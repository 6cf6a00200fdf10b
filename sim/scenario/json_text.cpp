#include "sim/scenario/json_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "ranksim/error.hpp"

namespace ranksim::scenario {
namespace {

// Units past ASCII become \u escapes, which the parser then joins and checks.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const auto byte = [&](std::size_t offset) {
      return unsigned{static_cast<unsigned char>(bytes[i + offset])};
    };
    const unsigned unit = big_endian ? byte(0) << 8 | byte(1) : byte(1) << 8 | byte(0);
    if (unit < 0x80) {
      text += static_cast<char>(unit);
    } else {
      text += unit == 0xa0 ? " " : fmt::format("\\u{:04x}", unit);
    }
  }
  return text;
}

// The length of the string or comment at the front of `rest`, or 0.
std::size_t length_of_string(std::string_view rest) {
  if (rest[0] != '"') return 0;
  std::size_t end = 1;
  while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2U : 1U;
  return std::min(end + 1, rest.size());
}

std::size_t length_of_comment(std::string_view rest) {
  if (rest.starts_with("//") || rest[0] == '#')
    return std::min(rest.find_first_of("\r\n"), rest.size());
  if (!rest.starts_with("/*")) return 0;
  const std::size_t end = rest.find("*/", 2);
  return end == std::string_view::npos ? 0 : end + 2;
}

constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kSpellings{{
    {"NaN", "\"nan\""},
    {"nan", "\"nan\""},
    {"Infinity", "\"inf\""},
    {"inf", "\"inf\""},
    {"-Infinity", "\"-inf\""},
    {"-inf", "\"-inf\""},
    {"True", "true"},
    {"False", "false"},
    {"None", "null"},
    {"\xc2\xa0", " "},  // a no-break space, as pasted from a web page
    {"\x1a", " "},      // the end-of-file mark of old Windows tools
}};

}  // namespace

std::string tidy_json(std::string text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    text = from_utf16(std::string_view(text).substr(2), text[0] == '\xfe');
  }
  std::string_view rest = text;
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);

  std::string tidy;
  tidy.reserve(rest.size());
  for (int depth = 0; !rest.empty();) {
    const auto* const spelling =
        std::find_if(kSpellings.begin(), kSpellings.end(), [&](const auto& entry) {
          return rest[0] == entry.first[0] && rest.starts_with(entry.first);
        });
    std::size_t taken = 1;
    if (const std::size_t string = length_of_string(rest)) {
      tidy += rest.substr(0, taken = string);
    } else if (const std::size_t comment = length_of_comment(rest)) {
      const std::string_view skipped = rest.substr(0, taken = comment);
      tidy.append(static_cast<std::size_t>(std::count(skipped.begin(), skipped.end(), '\n')),
                  '\n') += ' ';
    } else if (spelling != kSpellings.end()) {
      tidy += spelling->second;
      taken = spelling->first.size();
    } else {
      if ((rest[0] == '[' || rest[0] == '{') && ++depth > kMostJsonDepth) {
        throw InputError(fmt::format("it is nested more than {} deep", kMostJsonDepth));
      }
      if (rest[0] == ']' || rest[0] == '}') {
        depth = std::max(depth - 1, 0);
        const std::size_t last = tidy.find_last_not_of(" \t\r\n");
        if (last != std::string::npos && tidy[last] == ',') tidy[last] = ' ';
      }
      if (rest[0] == '\0') throw InputError("it holds a NUL byte, so it is not text");
      tidy += rest[0];
    }
    rest.remove_prefix(taken);
  }
  return tidy;
}

}  // namespace ranksim::scenario
