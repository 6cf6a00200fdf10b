#include "sim/compare/printed_numbers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <limits>
#include <regex>
#include <utility>

namespace ranksim::compare {
namespace {

constexpr std::size_t kWordsInLabel = 3;

// What a long sum in float32 may lose, and what is left of a sum that should be zero.
constexpr double kLeastTolerance = 2e-5;
constexpr double kDust = 1e-6;

// Of a number with fewer digits than this share, rounding all but never flips the last.
constexpr double kFineUnit = 2e-3;

Number read_number(const std::cmatch& match) {
  Number number{.text = match.str(), .label = {}};
  std::string plain = number.text;
  std::erase(plain, ',');
  std::from_chars(plain.data(), plain.data() + plain.size(), number.value);
  if (match[2].matched || match[3].matched) {
    const auto decimals = static_cast<double>(std::max<std::ptrdiff_t>(match[2].length() - 1, 0));
    number.unit = std::pow(10.0, (match[3].matched ? std::stod(match[3].str()) : 0) - decimals);
  }
  return number;
}

}  // namespace

std::vector<Number> numbers_in(std::string_view line) {
  // A colour code, a number that is not finite, a word, or a number with its decimals and exponent.
  static const std::regex token(
      R"(\x1b\[[0-9;]*[A-Za-z]|-?(?:nan|NaN|inf|Infinity)\b|([A-Za-z_]\w*)|)"
      R"(-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(\.\d*)?(?:[eE]([-+]?\d{1,3}))?)");
  line = line.substr(0, kLongestLineRead);
  std::vector<Number> numbers;
  std::deque<std::string> words;
  bool follows_number = false;
  for (std::cregex_iterator match(line.data(), line.data() + line.size(), token);
       match != std::cregex_iterator(); ++match) {
    if ((*match)[1] == "tensor") continue;  // torch's own word
    if ((*match)[1].matched) {
      if (std::exchange(follows_number, false)) words.clear();
      words.push_back(match->str());
      if (words.size() > kWordsInLabel) words.pop_front();
    } else if (*(*match)[0].first != '\x1b') {
      numbers.push_back(read_number(*match));
      follows_number = true;
      numbers.back().label = fmt::to_string(fmt::join(words, " "));
    }
  }
  return numbers;
}

bool agree(const Number& a, const Number& b, double epsilon) {
  if (!std::isfinite(a.value) || !std::isfinite(b.value))
    return a.value == b.value || (std::isnan(a.value) && std::isnan(b.value));
  const double size = std::max(std::abs(a.value), std::abs(b.value));
  const double unit = std::min(a.unit, b.unit);
  const bool are_counts = a.unit == 0 && b.unit == 0;
  const bool is_coarse = epsilon > std::numeric_limits<float>::epsilon();
  const double share = is_coarse ? 2 * epsilon : are_counts ? 0 : kLeastTolerance;
  const double last_digit = unit <= std::max(kFineUnit, 16 * epsilon) * size ? 1.001 * unit : 0;
  return std::abs(a.value - b.value) <=
         std::max({share * size + last_digit, size < 10 * kDust ? kDust : 0});
}

bool shows(const Number& number, double value) {
  return std::abs(number.value - value) <= 0.51 * number.unit;
}

}  // namespace ranksim::compare
