#pragma once

#include <functional>
#include <optional>

#include "sim/fiber/crash.hpp"

namespace ranksim::fiber {

struct ChildEnd {
  int exit_code = 0;           // what the work returned, if it did
  std::optional<Crash> crash;  // if a rank took the child down
};

// Does `work` in a forked child, which dies with this process. `work` must not throw. Throws
// std::runtime_error if the child dies while no rank is running.
[[nodiscard]] ChildEnd run_in_child(const std::function<int()>& work);

}  // namespace ranksim::fiber
