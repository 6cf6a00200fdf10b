#include "sim/api/registry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ranksim/error.hpp"
#include "sim/api/backend.hpp"
#include "sim/model/diagnosis/sides.hpp"

namespace ranksim {
namespace {

std::vector<Scenario>& registry() {
  static std::vector<Scenario> scenarios;
  return scenarios;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool detail::register_scenario(const Scenario& scenario) {
  registry().push_back(scenario);
  return true;
}

std::vector<Scenario> api::registered_scenarios() {
  std::vector<Scenario> all = registry();
  std::sort(all.begin(), all.end(),
            [](const auto& a, const auto& b) { return a.name() < b.name(); });
  const auto repeat = std::adjacent_find(
      all.begin(), all.end(), [](const auto& a, const auto& b) { return a.name() == b.name(); });
  if (repeat != all.end()) {
    throw InputError(fmt::format("two scenarios are named '{}': at {} and {}", repeat->name(),
                                 model::location_of(detail::Access::spec(repeat[0]).site),
                                 model::location_of(detail::Access::spec(repeat[1]).site)));
  }
  return all;
}

Scenario api::find_scenario(std::string_view name) {
  std::size_t nearest = 4;  // no suggestion from this far away
  std::string hint = "`list` shows them all";
  for (const Scenario& known : registered_scenarios()) {
    const std::size_t distance = edit_distance(known.name(), name);
    if (distance == 0) return known;
    if (distance >= nearest) continue;
    nearest = distance;
    hint = fmt::format("did you mean '{}'?", known.name());
  }
  throw InputError(fmt::format("no scenario is named '{}'; {}", name, hint));
}

}  // namespace ranksim
