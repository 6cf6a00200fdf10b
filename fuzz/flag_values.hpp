#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "ranksim/check.hpp"
#include "ranksim/op.hpp"
#include "ranksim/scalar.hpp"

namespace ranksim::fuzz {

// Each reads the value of a flag, and throws an InputError that names the flag.

[[nodiscard]] std::uint64_t parse_count(std::string_view flag, std::string_view text,
                                        std::uint64_t least, std::uint64_t most);
[[nodiscard]] double parse_seconds(std::string_view flag, std::string_view text);
[[nodiscard]] std::string parse_path(std::string_view flag, std::string_view text);
[[nodiscard]] int parse_ranks(std::string_view text);
[[nodiscard]] RankRange parse_rank_range(std::string_view text);  // 4, 1-8 or 2,4,8
[[nodiscard]] Layouts parse_layouts(std::string_view text);
[[nodiscard]] Rules parse_rules(std::string_view text);

// Nothing for the simulator.
[[nodiscard]] std::optional<Rules> parse_backend(std::string_view text);

// I/N as the part, from 0, and the number of parts. Part N is part 0, so that arrays of jobs may
// count from either 0 or 1.
[[nodiscard]] std::pair<std::uint64_t, std::uint64_t> parse_part(std::string_view text);

// KEY=VALUE, where the value is an integer, a float, true or false.
[[nodiscard]] std::pair<std::string, Scalar> parse_setting(std::string_view text);

}  // namespace ranksim::fuzz
