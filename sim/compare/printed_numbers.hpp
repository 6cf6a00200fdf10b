#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ranksim::compare {

inline constexpr std::size_t kLongestLineRead = 4096;

// A number in a line of output.
struct Number {
  double value = 0;
  double unit = 0;    // of its last digit; 0 if it is written as an integer
  std::string text;   // as it stands there
  std::string label;  // the last few words before it, with no number among them
};

// Digits within a word, as in "top5", are no number.
[[nodiscard]] std::vector<Number> numbers_in(std::string_view line);

// Whether only rounding parts the two, in floats of this epsilon and in printing them.
[[nodiscard]] bool agree(const Number& a, const Number& b, double epsilon);

// Whether it is this value, as far as its digits go.
[[nodiscard]] bool shows(const Number& number, double value);

}  // namespace ranksim::compare
