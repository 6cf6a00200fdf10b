#pragma once

#include "python/module/module.hpp"
#include "sim/watch/observations.hpp"

namespace ranksim::python {

// `index` is its place in the variant.
[[nodiscard]] watch::Observation observation_from(std::size_t index, nb::handle given);

}  // namespace ranksim::python
