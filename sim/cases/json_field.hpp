#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ranksim/error.hpp"
#include "sim/api/declaration.hpp"
#include "sim/api/spellings.hpp"
#include "sim/os/spelling.hpp"

namespace ranksim::cases {

using Json = nlohmann::json;

// A value, and where it stands in the file.
struct Field {
  const Json& json;
  std::string path;

  [[noreturn]] void refuse(std::string_view problem) const {
    throw InputError(path.empty() ? std::string(problem) : fmt::format("{}: {}", path, problem));
  }

  [[noreturn]] void expected(std::string_view what) const {
    constexpr std::size_t kLongest = 40;
    const std::string found = json.is_structured() ? (json.is_array() ? "a list" : "an object")
                                                   : json.dump(-1, ' ', true);
    refuse(fmt::format("expected {}, found {}{}", what, found.substr(0, kLongest),
                       found.size() > kLongest ? "..." : ""));
  }

  [[nodiscard]] Field member(const std::string& key, const Json& value) const {
    return {value, path.empty() ? key : fmt::format("{}.{}", path, key)};
  }

  // Nothing for a field that is absent or null.
  [[nodiscard]] std::optional<Field> find(const std::string& key) const {
    const auto found = object().find(key);
    if (found == json.end() || found->is_null()) return {};
    return member(key, *found);
  }

  [[nodiscard]] Field at(const std::string& key) const {
    if (auto found = find(key)) return *found;
    refuse(fmt::format("the field \"{}\" is missing", key));
  }

  [[nodiscard]] std::vector<Field> items() const {
    if (!json.is_array()) expected("a list");
    std::vector<Field> all;
    for (const Json& item : json) all.push_back({item, fmt::format("{}[{}]", path, all.size())});
    return all;
  }

  [[nodiscard]] const Json& object() const {
    if (!json.is_object()) expected("an object");
    return json;
  }

  [[nodiscard]] const std::string& text() const {
    if (!json.is_string()) expected("a string");
    return json.get_ref<const std::string&>();
  }

  // As a Python number, whether or not it is in quotes.
  [[nodiscard]] Scalar number() const {
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number_unsigned()) return json.get<std::uint64_t>();
    if (json.is_number_integer()) return json.get<std::int64_t>();
    if (json.is_number_float()) return json.get<double>();
    if (const auto parsed = json.is_string() ? api::parse_scalar(text()) : std::nullopt)
      return *parsed;
    expected("a number");
  }

  // Floats may round to their dtype. Nothing else may change.
  [[nodiscard]] Scalar as(ScalarType type) const {
    if (!api::holds(type, number()))
      expected(fmt::format("a value that {} can hold", name_of(type.dtype)));
    return {type, number()};
  }

  [[nodiscard]] bool flag() const { return as(kPyBool).as<bool>(); }

  [[nodiscard]] std::uint64_t count(std::uint64_t least = 0,
                                    std::uint64_t most = UINT64_MAX) const {
    const Scalar value = number();
    if (!api::holds(numpy_type(DType::uint64), value) || value < least || value > most)
      expected(fmt::format("a whole number from {} to {}", least, most));
    return value.as<std::uint64_t>();
  }

  [[nodiscard]] std::string choice(const std::vector<std::string_view>& names) const {
    std::string word = os::folded(text());
    if (std::ranges::count(names, word) == 0) expected(fmt::to_string(fmt::join(names, " or ")));
    return word;
  }

  // A misspelt field would otherwise be dropped without a word.
  void allow_only(const std::vector<std::string_view>& keys) const {
    for (const auto& item : object().items()) {
      if (std::find(keys.begin(), keys.end(), item.key()) != keys.end()) continue;
      member(item.key(), item.value())
          .refuse(fmt::format("no such field; there are {}", fmt::join(keys, ", ")));
    }
  }
};

}  // namespace ranksim::cases
