#pragma once

#include "sim/cases/case_file.hpp"
#include "sim/cases/json_field.hpp"

namespace ranksim::cases {

// Checks and takes all fields but `format`, `version` and `kind`.
void read_fields(const Field& root, CaseFile& file);

}  // namespace ranksim::cases
