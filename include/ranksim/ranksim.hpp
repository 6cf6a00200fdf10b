#pragma once

// Everything but the GoogleTest matchers (gtest.hpp) and the runner (main.hpp).

#include "ranksim/comm.hpp"      // IWYU pragma: export
#include "ranksim/error.hpp"     // IWYU pragma: export
#include "ranksim/outcome.hpp"   // IWYU pragma: export
#include "ranksim/run.hpp"       // IWYU pragma: export
#include "ranksim/scenario.hpp"  // IWYU pragma: export
