#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "ranksim/check.hpp"
#include "sim/model/allowances.hpp"
#include "sim/os/spelling.hpp"

namespace ranksim::options {

// What was given for a flag. Each way of reading it throws an InputError that names the flag.
struct Value {
  std::string flag;  // as the user spells it
  std::string_view text;

  [[noreturn]] void refuse(std::string_view expected) const;

  [[nodiscard]] std::uint64_t count(std::uint64_t least, std::uint64_t most) const;
  [[nodiscard]] double seconds() const;
  [[nodiscard]] std::string path() const;
  [[nodiscard]] int ranks() const;
  [[nodiscard]] RankRange rank_range() const;  // 4, 1-8 or 2,4,8

  template <class Enum>
  [[nodiscard]] Enum name(Enum last, std::string_view expected) const {
    if (const auto value = os::parse_name(text, last)) return *value;
    refuse(expected);
  }

  // I/N as the part, from 0, and the number of parts. Part N is part 0, so that arrays of jobs may
  // count from either 0 or 1.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> part() const;

  // KEY=VALUE, where the value is an integer, a float, true or false.
  [[nodiscard]] std::pair<std::string, Scalar> setting() const;

  [[nodiscard]] model::Allowance allowance() const;  // KIND[@FILE[:LINE]]
};

}  // namespace ranksim::options
