#include "sim/cases/json_text.hpp"

#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/ostreamwrapper.h>

#include <algorithm>
#include <array>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>

#include "ranksim/error.hpp"
#include "sim/os/spelling.hpp"

namespace ranksim::cases {
namespace {

using Json = nlohmann::json;

// Python writes a byte that is not UTF-8 as the second half of a surrogate pair, which no JSON
// parser takes alone. Behind this first half it is a character for private use.
constexpr std::string_view kBeforeByte = "\\udbff";

std::string decoded(const std::string& bytes) {
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(memory);
  std::stringstream written;  // RapidJSON's own buffer fails UBSan
  rapidjson::OStreamWrapper text(written);
  using ToUtf8 = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  while (input.Peek() != 0) {
    // The parser checks UTF-8 where it matters, and so not in comments.
    if (input.GetType() == rapidjson::kUTF8) {
      text.Put(static_cast<char>(input.Take()));
    } else if (!ToUtf8::Transcode(input, text)) {
      throw InputError("it is not text in UTF-8 or UTF-16");
    }
  }
  if (input.Tell() < bytes.size()) throw InputError("it holds a NUL byte, so it is not text");
  return std::move(written).str();
}

// Copies the string at the front of `rest`, and returns its length.
std::size_t copy_string(std::string_view rest, std::string& tidy) {
  std::size_t at = 0;
  std::size_t pair_ends_at = 0;
  do {
    const std::string escape = rest[at] == '\\' ? os::folded(rest.substr(at, 4)) : "";
    if (escape >= "\\ud8" && escape <= "\\udb") pair_ends_at = at + 6;
    if (escape == "\\udc" && at != pair_ends_at) tidy += kBeforeByte;
    const std::string_view piece = rest.substr(at, escape.empty() ? 1 : 2);
    tidy += piece;
    at += piece.size();
  } while (at < rest.size() && rest[at] != '"');
  tidy += rest.substr(at, 1);
  return std::min(at + 1, rest.size());
}

// Of the comment at the front of `rest`, or 0.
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

// Strict JSON, whose lines keep their numbers.
std::string tidied(std::string_view rest) {
  std::string tidy;
  tidy.reserve(rest.size());
  for (int depth = 0; !rest.empty();) {
    const auto* const spelling =
        std::find_if(kSpellings.begin(), kSpellings.end(), [&](const auto& entry) {
          return rest[0] == entry.first[0] && rest.starts_with(entry.first);
        });
    std::size_t taken = 1;
    if (rest[0] == '"') {
      taken = copy_string(rest, tidy);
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
      tidy += rest[0];
    }
    rest.remove_prefix(taken);
  }
  return tidy;
}

}  // namespace

Json parse_json(const std::string& bytes) {
  const std::string text = tidied(decoded(bytes));
  if (os::trimmed(text).empty()) throw InputError("the file is empty");
  std::vector<std::set<std::string>> keys;
  const auto refuse_repeats = [&](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key &&
        !keys.back().insert(parsed.get<std::string>()).second) {
      throw InputError(fmt::format("the field {} is given twice", parsed.dump(-1, ' ', true)));
    }
    return event == Json::parse_event_t::key || event == Json::parse_event_t::object_start ||
           event == Json::parse_event_t::array_start;
  };
  try {
    // With a callback the parser goes through a list again for each object that it keeps there.
    [[maybe_unused]] const Json nothing_kept = Json::parse(text, refuse_repeats);
    return Json::parse(text);
  } catch (const Json::exception& error) {
    constexpr std::size_t kLongest = 200;
    const std::string_view what = error.what();
    throw InputError(fmt::format("not valid JSON: {}", what.substr(what.find(']') + 2, kLongest)));
  }
}

std::string dump_for_python(const Json& json) {
  std::string text = json.dump(-1, ' ', true);
  const std::string masked = std::string(kBeforeByte) + "\\udc";
  for (std::size_t at = 0; (at = text.find(masked, at)) != std::string::npos;)
    text.erase(at, kBeforeByte.size());
  return text;
}

}  // namespace ranksim::cases
