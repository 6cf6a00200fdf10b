#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

// What the kernel says that other processes' threads are doing.
namespace ranksim::process {

enum class Activity : std::uint8_t {
  working,  // or about to, as after a sleep
  waiting,  // for input, or for a lock with a deadline
  locked,   // until another thread or process lets it go
  gone,
};

[[nodiscard]] bool is_asleep(pid_t process, pid_t thread);
[[nodiscard]] Activity activity_of(pid_t process, pid_t thread);
[[nodiscard]] std::vector<pid_t> threads_of(pid_t process);

}  // namespace ranksim::process
