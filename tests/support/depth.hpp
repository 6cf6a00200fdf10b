#pragma once

#include <cstdlib>

namespace ranksim::test {

// How much a test tries: `make test-full` asks for the second amount.
template <class Count>
Count quick_or_full(Count quick, Count full) {
  return std::getenv("RANKSIM_TEST_FULL") == nullptr ? quick : full;
}

}  // namespace ranksim::test
