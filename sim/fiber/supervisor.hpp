#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "sim/fiber/crash.hpp"
#include "sim/fiber/shared.hpp"

namespace ranksim::fiber {

struct ChildEnd {
  int exit_code = 0;           // what the work returned, if it did
  std::optional<Crash> crash;  // if a rank took the child down
};

// A forked process that runs ranks. It dies with its parent, or when this object does.
class Child {
 public:
  // The child does `work` and exits.
  static std::unique_ptr<Child> start(const std::function<int()>& work);

  // Returns in both processes: null in the child, which simply goes on.
  static std::unique_ptr<Child> split();

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] bool has_ended() { return status().has_value(); }

  // As waitpid gives it, once the child has ended.
  [[nodiscard]] std::optional<int> status();

  // Rethrows what the work threw. Throws std::runtime_error if the child died while no rank was
  // running.
  ChildEnd wait();

  // For a child from `split`, which may exit whenever no rank is running.
  ChildEnd wait_for_exit();

  // Returns early if one may have ended. Null entries are skipped.
  static void wait_for_any(std::span<const std::unique_ptr<Child>> children,
                           std::chrono::milliseconds most);

 private:
  enum class Work : std::uint8_t { unfinished, returned, bad_input, failed };

  struct State {
    Beacon beacon;
    std::atomic<Work> work{Work::unfinished};
    std::array<char, 4096> error{};
  };

  Child();

  void reap(int options);
  [[noreturn]] void do_work(const std::function<int()>& work);

  Shared<State> state_;
  pid_t pid_ = 0;    // 0 in the child itself
  int closes_ = -1;  // a pipe that hangs up when the child ends
  std::optional<int> status_;
};

[[nodiscard]] inline ChildEnd run_in_child(const std::function<int()>& work) {
  return Child::start(work)->wait();
}

// Nothing if the child is still at work after `time_s`. It is then killed.
[[nodiscard]] std::optional<ChildEnd> run_in_child(const std::function<int()>& work,
                                                   std::optional<double> time_s);

// Sends this process's standard output and error nowhere.
void drop_output();

}  // namespace ranksim::fiber
