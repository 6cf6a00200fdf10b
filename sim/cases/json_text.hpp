#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace ranksim::cases {

inline constexpr int kMostJsonDepth = 64;

// Reads a file as people save or type it: with a byte order mark, in UTF-16, with comments or
// trailing commas, or with Python's NaN, Infinity, True, False and None. Throws InputError.
[[nodiscard]] nlohmann::json parse_json(const std::string& bytes);

// Text that `parse_json` has read, as Python wrote it.
[[nodiscard]] std::string dump_for_python(const nlohmann::json& json);

}  // namespace ranksim::cases
