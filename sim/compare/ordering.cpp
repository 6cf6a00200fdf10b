#include "sim/compare/ordering.hpp"

#include <algorithm>
#include <cmath>

namespace ranksim::compare {
namespace {

using NumberRows = std::vector<std::vector<Number>>;

bool is_less(const Number& a, const Number& b) {
  return !std::isnan(a.value) && (std::isnan(b.value) || a.value < b.value);
}

NumberRows sorted_rows(const Printer& printer, bool keeps_lines) {
  NumberRows rows;
  for (const Line& line : printer.kept) {
    if (keeps_lines) rows.push_back(line.numbers);
    for (const Number& number : line.numbers) {
      if (!keeps_lines) rows.push_back({number});
    }
  }
  std::ranges::sort(rows, [](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(a, b, is_less);
  });
  return rows;
}

bool is_cut(const Printer& printer) {
  const auto is_long = [](const Line& line) { return line.text.size() >= kLongestLineRead; };
  const bool is_one_listing =
      printer.kept.front().order + printer.count > printer.kept.back().order;
  return (printer.count > printer.kept.size() && is_one_listing) ||
         std::ranges::any_of(printer.kept, is_long);
}

}  // namespace

Ordering ordering_of(const Printer& many, const Printer& one, double epsilon) {
  if (many.count != one.count || many.count == 0) return Ordering::unlike;
  const auto are_equal = [&](bool keeps_lines) {
    const auto agree_here = [&](const Number& a, const Number& b) { return agree(a, b, epsilon); };
    return std::ranges::equal(
        sorted_rows(many, keeps_lines), sorted_rows(one, keeps_lines),
        [&](const auto& a, const auto& b) { return std::ranges::equal(a, b, agree_here); });
  };
  if (is_cut(many)) return Ordering::unknown;
  if (many.kept.front().numbers.size() > 1 && many.count > 1)
    return are_equal(true) ? Ordering::same_rows : Ordering::unlike;
  return are_equal(false) ? Ordering::same_numbers : Ordering::unlike;
}

}  // namespace ranksim::compare
