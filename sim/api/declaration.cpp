#include "sim/api/declaration.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ranksim/error.hpp"
#include "sim/model/numeric/elements.hpp"

namespace ranksim::api {
namespace {

using Kind = detail::ValueSpec::Kind;

// A number may lose its fraction or become a bool on the way to a rank, but must not wrap or
// overflow.
bool in_range(ScalarType type, Scalar bound) {
  if (is_floating(bound.type().dtype) && !is_floating(type.dtype))
    bound = std::trunc(bound.as<double>());
  return type.dtype == DType::boolean || holds(type, bound);
}

// Empty if all is well.
std::string_view problem_with(const detail::ValueSpec& values) {
  if (values.kind == Kind::keys) return values.keys.empty() ? "has no keys" : "";
  if (values.types.empty()) return "accepts no type";
  const bool all_floats = values.kind == Kind::floats &&
                          std::all_of(values.types.begin(), values.types.end(),
                                      [](ScalarType type) { return is_floating(type.dtype); });
  if ((values.with_nan || values.with_infinity) && !all_floats)
    return "has NaN or infinity, which need floats() and float types";
  const bool finite =
      std::isfinite(values.low.as<double>()) && std::isfinite(values.high.as<double>());
  if (!finite || values.low > values.high) return "needs finite bounds, the lower one first";
  const bool fits = std::all_of(values.types.begin(), values.types.end(), [&](ScalarType type) {
    return in_range(type, values.low) && in_range(type, values.high);
  });
  return fits ? "" : "has a bound that one of its types cannot hold";
}

}  // namespace

bool holds(ScalarType type, Scalar value) {
  const auto number = value.as<double>();
  if (is_floating(type.dtype)) {
    const auto rounded = Scalar(type, value).as<double>();
    // fp8 saturates where the other types overflow.
    const double rounding = std::abs(number) * model::epsilon_of(type.dtype) / 2 + 1;
    return std::isfinite(number) ? std::abs(rounded - number) <= rounding
                                 : std::isnan(number) || rounded == number;
  }
  const bool castable = !is_floating(value.type().dtype) || (number > -0x1p63 && number < 0x1p64);
  return castable && Scalar(type, value) == value;
}

void check_declaration(const detail::ScenarioSpec& spec) {
  const auto refuse = [&](std::string_view column, std::string_view problem) {
    throw InputError(fmt::format("scenario '{}': column '{}' {}", spec.name, column, problem));
  };
  const std::vector<Column>& example = spec.example_rows;
  std::set<std::string_view> names;
  for (const auto& [name, values] : spec.columns) {
    if (!names.insert(name).second) refuse(name, "is declared twice");
    if (const auto problem = problem_with(values.spec()); !problem.empty()) refuse(name, problem);
    if (example.empty() || example[0].size() == 0) continue;
    const auto given =
        std::find_if(example.begin(), example.end(),
                     [&name = name](const Column& column) { return column.name == name; });
    if (given == example.end()) refuse(name, "is missing from the example");
    if (given->keys.empty() == (values.spec().kind == Kind::keys)) {
      refuse(name, "has keys in one place and numbers in the other: see the example");
    }
  }
  for (const Column& column : example) {
    if (!names.contains(column.name)) refuse(column.name, "is in the example but not declared");
    if (column.size() != example[0].size())
      refuse(column.name, fmt::format("has {} rows in the example, but column '{}' has {}",
                                      column.size(), example[0].name, example[0].size()));
  }
  for (const auto& [name, values] : spec.drawn_parameters) {
    const auto problem =
        values.spec().kind == Kind::keys ? "cannot be a key" : problem_with(values.spec());
    if (!problem.empty())
      throw InputError(fmt::format("scenario '{}': parameter '{}' {}", spec.name, name, problem));
  }
  if (spec.tolerance && !(spec.tolerance->relative >= 0 && spec.tolerance->absolute >= 0)) {
    throw InputError(fmt::format("scenario '{}': a tolerance must be 0 or more", spec.name));
  }
}

Parameters resolve_parameters(const detail::ScenarioSpec& spec, const Parameters& changes) {
  Parameters resolved = spec.parameters;
  for (const auto& [name, value] : changes) {
    const auto known = resolved.find(name);
    if (known == resolved.end()) {
      std::vector<std::string_view> names;
      for (const auto& entry : resolved) names.emplace_back(entry.first);
      throw InputError(
          fmt::format("scenario '{}' has no parameter '{}'; it has {}", spec.name, name,
                      names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
    }
    const ScalarType type = known->second.type();
    if (!holds(type, value)) {
      throw InputError(fmt::format("parameter '{}' is of type {}, and cannot be {}", name,
                                   name_of(type), to_string(value)));
    }
    known->second = Scalar(type, value);
  }
  return resolved;
}

}  // namespace ranksim::api
