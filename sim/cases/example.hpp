#pragma once

#include <string_view>

#include "ranksim/run.hpp"
#include "sim/cases/case.hpp"

namespace ranksim::cases {

// "2+3,,0": a field for each rank, and `+` between its batch sizes. Throws InputError.
[[nodiscard]] Layout parse_layout(std::string_view text);

// The case that `run` uses: the layout asked for or else the example's, repeated or cut to the
// rank count, and filled from the example's rows in turn or else with values drawn from the seed.
[[nodiscard]] Case example_case(const detail::ScenarioSpec& spec, const RunOptions& options);

}  // namespace ranksim::cases
