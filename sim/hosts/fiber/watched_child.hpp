#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "ranksim/outcome.hpp"
#include "sim/hosts/fiber/crash.hpp"
#include "sim/os/child.hpp"
#include "sim/os/shared.hpp"

namespace ranksim::fiber {

// A child process that runs ranks, so that a rank which takes it down can be named.
class WatchedChild {
 public:
  // Both as for os::Child.
  WatchedChild();
  explicit WatchedChild(const std::function<std::string()>& work);

  [[nodiscard]] os::Child& process() { return process_; }

  // Waits for its end. Nothing unless a rank brought that about.
  [[nodiscard]] std::optional<Crash> crash();

  // For one that has not crashed. Rethrows what the work threw.
  std::string answer();

  // For one that has answered: a sanitizer's report of a leak, say, comes only after that.
  void doubt_if_it_failed(Outcome& outcome);

 private:
  os::Shared<Whereabouts> whereabouts_;
  os::Child process_;
};

// Does the work in such a child. If that is still at it after `time_s`, the outcome is undecided.
[[nodiscard]] std::variant<Outcome, Crash> run_apart(const std::function<Outcome()>& work,
                                                     std::optional<double> time_s = {});

}  // namespace ranksim::fiber
