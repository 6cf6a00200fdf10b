#include "ranksim/scenario.hpp"

#include <fmt/format.h>

#include <utility>

#include "ranksim/error.hpp"

namespace ranksim {

// These run during static initialisation, where an exception has no handler. What they are given
// is checked when the scenario is used, by `check_declaration`.

Scenario Scenario::summary(std::string text) const {
  Scenario changed = *this;
  changed.spec_.summary = std::move(text);
  return changed;
}

Scenario Scenario::column(std::string name, Values values) const {
  Scenario changed = *this;
  changed.spec_.columns.emplace_back(std::move(name), std::move(values));
  return changed;
}

Scenario Scenario::parameter(const std::string& name, Scalar value) const {
  Scenario changed = *this;
  changed.spec_.parameters[name] = value;
  return changed;
}

Scenario Scenario::parameter(const std::string& name, Scalar value, const Values& searched) const {
  Scenario changed = parameter(name, value);
  changed.spec_.drawn_parameters.emplace_back(name, searched.as({value.type()}));
  return changed;
}

Scenario Scenario::result_on(ResultOn holders) const {
  Scenario changed = *this;
  changed.spec_.result_on = holders;
  return changed;
}

Scenario Scenario::tolerance(double relative, double absolute) const {
  Scenario changed = *this;
  changed.spec_.tolerance = {relative, absolute};
  return changed;
}

Scenario Scenario::shards_itself() const {
  Scenario changed = *this;
  changed.spec_.shards_itself = true;
  return changed;
}

Scenario Scenario::example(std::string shards, std::vector<Column> rows) const {
  Scenario changed = *this;
  changed.spec_.example_shards = std::move(shards);
  changed.spec_.example_rows = std::move(rows);
  return changed;
}

Scenario Scenario::fixed_twin() const {
  if (!spec_.fixed_body) throw InputError(fmt::format("scenario '{}' has no fixed twin", name()));
  Scenario changed = *this;
  changed.spec_.body = spec_.fixed_body;
  changed.spec_.is_fixed_twin = true;
  return changed;
}

}  // namespace ranksim
