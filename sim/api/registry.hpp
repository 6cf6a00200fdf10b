#pragma once

#include <string_view>
#include <vector>

#include "ranksim/scenario.hpp"

namespace ranksim::api {

// What RANKSIM_REGISTER was given, by name. Throws InputError if two have one name.
[[nodiscard]] std::vector<Scenario> registered_scenarios();

// Throws InputError, with the nearest name, if there is none.
[[nodiscard]] Scenario find_scenario(std::string_view name);

}  // namespace ranksim::api
