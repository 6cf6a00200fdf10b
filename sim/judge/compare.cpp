#include "sim/judge/compare.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "sim/model/numeric/elements.hpp"

namespace ranksim {
namespace judge {
namespace {

constexpr double kLastPlaces = 1.5;

std::map<std::string_view, Scalar> by_path(const Result& result) {
  std::map<std::string_view, Scalar> values;
  for (const Result::Entry& entry : result.entries()) values.emplace(entry.path, entry.value);
  return values;
}

// A float32 that was returned as a double, as by item(), has 29 zeros at its end.
double epsilon_of_value(Scalar value) {
  const auto number = value.as<double>();
  const bool was_float = number != std::floor(number) && number == static_cast<float>(number);
  return std::max(model::epsilon_of(value.type().dtype),
                  was_float ? model::epsilon_of(DType::float32) : 0);
}

bool differ_in_last_places(Scalar actual, Scalar expected) {
  const double epsilon = std::min(epsilon_of_value(actual), epsilon_of_value(expected));
  return is_close(actual, expected, {.relative = kLastPlaces * epsilon});
}

}  // namespace

bool is_nan(Scalar value) { return std::isnan(value.as<double>()); }

bool is_finite(Scalar value) { return std::isfinite(value.as<double>()); }

bool is_close(Scalar actual, Scalar expected, detail::Tolerance tolerance) {
  if (actual == expected || (is_nan(actual) && is_nan(expected))) return true;
  if (!is_floating(actual.type().dtype) && !is_floating(expected.type().dtype)) return false;
  const double gap = std::abs(actual.as<double>() - expected.as<double>());
  return std::isfinite(gap) &&
         gap <= tolerance.absolute + tolerance.relative * std::abs(expected.as<double>());
}

detail::Tolerance tolerance_on_real(double epsilon, int ranks) {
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

bool Leeway::admits(Scalar actual, Scalar expected, std::string_view path) const {
  if (is_close(actual, expected, tolerance)) return true;
  if (last_places && differ_in_last_places(actual, expected)) return true;
  const auto measured = at_path.find(path);
  return measured != at_path.end() &&
         (std::isinf(measured->second) ||
          std::abs(actual.as<double>() - expected.as<double>()) <= measured->second);
}

bool Leeway::admits(Scalar actual, Scalar expected) const {
  return is_close(actual, expected, {tolerance.relative, std::max(tolerance.absolute, anywhere)}) ||
         (last_places && differ_in_last_places(actual, expected));
}

std::optional<std::string> find_difference(const Result& actual, const Result& expected,
                                           const Leeway& leeway) {
  const auto matches = [&](const Result::Entry& a, const Result::Entry& b) {
    return a.path == b.path && leeway.admits(a.value, b.value, b.path);
  };
  if (std::equal(actual.entries().begin(), actual.entries().end(), expected.entries().begin(),
                 expected.entries().end(), matches)) {
    return {};
  }
  auto unmatched = by_path(actual);
  for (const Result::Entry& entry : expected.entries()) {
    const auto found = unmatched.find(entry.path);
    if (found == unmatched.end() || !leeway.admits(found->second, entry.value, entry.path))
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

std::vector<std::optional<Scalar>> aligned(const Result& result, const Result& expected) {
  std::vector<std::optional<Scalar>> values;
  values.reserve(expected.entries().size());
  std::map<std::string_view, Scalar> elsewhere;
  for (const Result::Entry& entry : expected.entries()) {
    const std::size_t place = values.size();
    if (place < result.entries().size() && result.entries()[place].path == entry.path) {
      values.emplace_back(result.entries()[place].value);
      continue;
    }
    if (elsewhere.empty()) elsewhere = by_path(result);
    const auto found = elsewhere.find(entry.path);
    values.push_back(found == elsewhere.end() ? std::nullopt : std::optional(found->second));
  }
  return values;
}

}  // namespace judge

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
