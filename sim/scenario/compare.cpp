#include "sim/scenario/compare.hpp"

#include <algorithm>
#include <cmath>

#include "sim/model/elements.hpp"

namespace ranksim {
namespace scenario {
namespace {

bool is_nan(Scalar value) { return std::isnan(value.as<double>()); }

bool close(Scalar actual, Scalar expected, detail::Tolerance tolerance) {
  if (actual == expected || (is_nan(actual) && is_nan(expected))) return true;
  if (!is_floating(actual.type().dtype) && !is_floating(expected.type().dtype)) return false;
  const double gap = std::abs(actual.as<double>() - expected.as<double>());
  return std::isfinite(gap) &&
         gap <= tolerance.absolute + tolerance.relative * std::abs(expected.as<double>());
}

std::map<std::string_view, Scalar> by_path(const Result& result) {
  std::map<std::string_view, Scalar> values;
  for (const Result::Entry& entry : result.entries()) values.emplace(entry.path, entry.value);
  return values;
}

}  // namespace

detail::Tolerance default_tolerance(double epsilon, int ranks) {
  // Rounding errors of a sum grow about as the square root of its length.
  const double rounding = 2 * epsilon * std::sqrt(static_cast<double>(ranks));
  return {.relative = std::clamp(rounding, 1e-5, 0.25), .absolute = 1e-8};
}

double coarsest_epsilon(const Result& result) {
  double coarsest = 0;
  for (const Result::Entry& entry : result.entries()) {
    coarsest = std::max(coarsest, model::epsilon_of(entry.value.type().dtype));
  }
  return coarsest;
}

std::optional<std::string> find_difference(const Result& actual, const Result& expected,
                                           detail::Tolerance tolerance) {
  const auto matches = [&](const Result::Entry& a, const Result::Entry& b) {
    return a.path == b.path && close(a.value, b.value, tolerance);
  };
  if (std::equal(actual.entries().begin(), actual.entries().end(), expected.entries().begin(),
                 expected.entries().end(), matches)) {
    return {};
  }
  auto unmatched = by_path(actual);
  for (const Result::Entry& entry : expected.entries()) {
    const auto found = unmatched.find(entry.path);
    if (found == unmatched.end() || !close(found->second, entry.value, tolerance))
      return entry.path;
    unmatched.erase(found);
  }
  if (unmatched.empty()) return {};
  return std::string(unmatched.begin()->first);
}

std::optional<Scalar> value_at(const Result& result, std::string_view path) {
  for (const Result::Entry& entry : result.entries()) {
    if (entry.path == path) return entry.value;
  }
  return {};
}

void Spread::add(const Result& result) {
  ++runs_;
  for (const auto& [path, value] : result.entries()) {
    Range& range = ranges_[path];
    ++range.runs;
    if (is_nan(value)) {
      range.has_nan = true;
      continue;
    }
    if (!range.low || value < *range.low) range.low = value;
    if (!range.high || value > *range.high) range.high = value;
  }
}

bool Spread::overlap(const Range& a, const Range& b, detail::Tolerance tolerance) {
  if (a.has_nan && b.has_nan) return true;
  if (!a.low || !a.high || !b.low || !b.high) return false;
  if (*a.high >= *b.low && *b.high >= *a.low) return true;
  const bool a_is_lower = *a.high < *b.low;
  const Scalar near_a = a_is_lower ? *a.high : *a.low;
  const Scalar near_b = a_is_lower ? *b.low : *b.high;
  const double widths =
      (a.high->as<double>() - a.low->as<double>()) + (b.high->as<double>() - b.low->as<double>());
  const double gap = std::abs(near_a.as<double>() - near_b.as<double>());
  return close(near_a, near_b, tolerance) || (widths > 0 && gap <= widths);
}

bool Spread::overlaps(const Spread& other, detail::Tolerance tolerance) const {
  // A path that one side always has must turn up on the other.
  const auto covered = [](const Spread& from, const Spread& by) {
    return std::all_of(from.ranges_.begin(), from.ranges_.end(), [&](const auto& entry) {
      return entry.second.runs < from.runs_ || by.ranges_.contains(entry.first);
    });
  };
  return covered(*this, other) && covered(other, *this) &&
         std::all_of(ranges_.begin(), ranges_.end(), [&](const auto& entry) {
           const auto theirs = other.ranges_.find(entry.first);
           return theirs == other.ranges_.end() || overlap(entry.second, theirs->second, tolerance);
         });
}

}  // namespace scenario

std::string to_string(const Result& result) {
  constexpr std::size_t kShown = 4;
  const auto& entries = result.entries();
  std::string text = entries.empty() ? "nothing" : "";
  for (std::size_t i = 0; i < std::min(entries.size(), kShown); ++i) {
    if (i != 0) text += ", ";
    if (!entries[i].path.empty()) text += entries[i].path + " = ";
    text += to_string(entries[i].value);
  }
  return entries.size() > kShown ? text + ", ..." : text;
}

}  // namespace ranksim
