#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "ranksim/op.hpp"
#include "ranksim/scalar.hpp"

namespace ranksim::cli {

// Each reads the value of a flag, and throws an InputError that names the flag.

[[nodiscard]] std::uint64_t parse_count(std::string_view flag, std::string_view text,
                                        std::uint64_t least, std::uint64_t most);
[[nodiscard]] double parse_seconds(std::string_view flag, std::string_view text);
[[nodiscard]] std::string parse_file_name(std::string_view flag, std::string_view text);
[[nodiscard]] int parse_ranks(std::string_view text);
[[nodiscard]] Rules parse_rules(std::string_view text);

// KEY=VALUE, where the value is an integer, a float, true or false.
[[nodiscard]] std::pair<std::string, Scalar> parse_setting(std::string_view text);

}  // namespace ranksim::cli
