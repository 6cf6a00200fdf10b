#pragma once

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace ranksim::os {

// Reads words and numbers as people type them.

[[nodiscard]] std::string_view trimmed(std::string_view text);

// Each field is trimmed.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);

[[nodiscard]] inline std::string first_line(std::string_view text) {
  return std::string(text.substr(0, text.find('\n')));
}

// Of the environment; empty if it is not set.
[[nodiscard]] inline std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Trimmed, and in lower case.
[[nodiscard]] std::string folded(std::string_view text);

// One of an enum's names, which run from 0 to `last`.
template <class Enum>
[[nodiscard]] std::optional<Enum> parse_name(std::string_view text, Enum last) {
  const std::string word = folded(text);
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    if (name_of(static_cast<Enum>(value)) == word) return static_cast<Enum>(value);
  }
  return {};
}

// In decimal, with nothing else but spaces round it.
template <class T>
[[nodiscard]] std::optional<T> parse_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{} || stop != end) return {};
  return value;
}

}  // namespace ranksim::os
