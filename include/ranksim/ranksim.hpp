#pragma once

// Everything but the GoogleTest matchers (gtest.hpp), the runner (main.hpp) and libfuzzer.hpp.

#include "ranksim/check.hpp"     // IWYU pragma: export
#include "ranksim/comm.hpp"      // IWYU pragma: export
#include "ranksim/error.hpp"     // IWYU pragma: export
#include "ranksim/outcome.hpp"   // IWYU pragma: export
#include "ranksim/run.hpp"       // IWYU pragma: export
#include "ranksim/scenario.hpp"  // IWYU pragma: export
