#pragma once

#include <string>

namespace ranksim::scenario {

inline constexpr int kMostJsonDepth = 64;

// Strict JSON from a file as people save or type it: with a byte order mark, in UTF-16, with
// comments or trailing commas, or with Python's NaN, Infinity, True, False and None. Lines keep
// their numbers. Throws InputError if it is nested too deep.
[[nodiscard]] std::string tidy_json(std::string text);

}  // namespace ranksim::scenario
