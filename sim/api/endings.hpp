#pragma once

#include <string_view>

#include "sim/model/state.hpp"

namespace ranksim::api {

// The `rank_error` for the exception that is being handled, as "`verb` type: text".
[[nodiscard]] model::Fault fault_of_current_exception(std::string_view verb);

}  // namespace ranksim::api
