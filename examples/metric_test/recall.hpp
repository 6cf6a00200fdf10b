#pragma once

#include <ranksim/ranksim.hpp>

// Recall with a planted fault. Its fixed twin is right.
ranksim::Scenario recall_scenario();
