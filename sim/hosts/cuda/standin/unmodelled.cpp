// The rest of a library's functions, so that any program loads. Each ends the run by name.

#include "sim/hosts/cuda/standin/link.hpp"

#define RANKSIM_UNMODELLED(name) \
  extern "C" [[gnu::visibility("default")]] void name() { ranksim::standin::unsupported(#name); }

// NOLINTBEGIN
#include "unmodelled.inc"
// NOLINTEND
