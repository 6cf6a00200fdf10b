#include "sim/scenario/compare.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "sim/model/elements.hpp"

namespace ranksim {
namespace scenario {
namespace {

std::map<std::string_view, Scalar> by_path(const Result& result) {
  std::map<std::string_view, Scalar> values;
  for (const Result::Entry& entry : result.entries()) values.emplace(entry.path, entry.value);
  return values;
}

}  // namespace

bool is_nan(Scalar value) { return std::isnan(value.as<double>()); }

bool is_close(Scalar actual, Scalar expected, detail::Tolerance tolerance) {
  if (actual == expected || (is_nan(actual) && is_nan(expected))) return true;
  if (!is_floating(actual.type().dtype) && !is_floating(expected.type().dtype)) return false;
  const double gap = std::abs(actual.as<double>() - expected.as<double>());
  return std::isfinite(gap) &&
         gap <= tolerance.absolute + tolerance.relative * std::abs(expected.as<double>());
}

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
    return a.path == b.path && is_close(a.value, b.value, tolerance);
  };
  if (std::equal(actual.entries().begin(), actual.entries().end(), expected.entries().begin(),
                 expected.entries().end(), matches)) {
    return {};
  }
  auto unmatched = by_path(actual);
  for (const Result::Entry& entry : expected.entries()) {
    const auto found = unmatched.find(entry.path);
    if (found == unmatched.end() || !is_close(found->second, entry.value, tolerance))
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
