// The build writes checks.inc, with a line for each source in checks/.

#include "sim/model/checks/check.hpp"

namespace ranksim::model {

#define RANKSIM_CHECK(name) std::unique_ptr<Check> check_##name();
#include <checks.inc>
#undef RANKSIM_CHECK

Checks make_checks() {
  Checks checks;
#define RANKSIM_CHECK(name) checks.push_back(check_##name());
#include <checks.inc>
#undef RANKSIM_CHECK
  return checks;
}

}  // namespace ranksim::model
