#pragma once

#include "ranksim/scenario.hpp"

namespace ranksim::api {

// Whether a cast would at most round a float.
[[nodiscard]] bool holds(ScalarType type, Scalar value);

// Throws InputError if a scenario's columns, example or tolerance make no sense.
void check_declaration(const detail::ScenarioSpec& spec);

// The scenario's parameters with `changes` applied, each in the type of its default. Throws
// InputError for an unknown name, or a value that the type cannot hold.
[[nodiscard]] Parameters resolve_parameters(const detail::ScenarioSpec& spec,
                                            const Parameters& changes);

}  // namespace ranksim::api
