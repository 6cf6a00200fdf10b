#pragma once

#include <stdexcept>
#include <string>

#include "ranksim/site.hpp"

namespace ranksim::model {

// A fault of ranksim's own. It ends a run as undecided, and is never laid to a rank.
class BrokenInvariant : public std::logic_error {
 public:
  BrokenInvariant(const char* claim, const Site& site)
      : std::logic_error(std::string("ranksim has a bug, so please report this: at ") + site.file +
                         ":" + std::to_string(site.line) + " it is not true that " + claim) {}
};

[[noreturn, gnu::cold, gnu::noinline]] inline void break_down(const char* claim, const char* file,
                                                              int line) {
  throw BrokenInvariant(claim, {file, "", line});
}

// Checked in every build.
inline void invariant(bool holds, const char* claim, Site site = Site::here()) {
  if (!holds) break_down(claim, site.file, site.line);
}

}  // namespace ranksim::model
