#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <vector>

// What the kernel says that other processes' threads are doing.
namespace ranksim::os {

enum class Activity : std::uint8_t {
  working,  // or about to, as after a sleep
  waiting,  // for input, or for a lock with a deadline
  locked,   // until another thread or process lets it go
  gone,
};

struct Usage {
  std::uint64_t page_faults = 0;
  std::uint64_t user_ticks = 0;
  std::uint64_t kernel_ticks = 0;
  std::uint64_t reads = 0;
  std::uint64_t bytes_read = 0;

  [[nodiscard]] std::uint64_t ticks() const { return user_ticks + kernel_ticks; }
};

struct SystemCall {
  static constexpr long kHidden = -1;  // as on some systems
  static constexpr long kRunning = -2;

  long number = kHidden;
  std::array<std::uint64_t, 4> arguments{};
};

[[nodiscard]] SystemCall system_call_of(pid_t process, pid_t thread);
[[nodiscard]] Usage usage_of(pid_t process, pid_t thread);

// Whether it writes to memory that another process may map too, other than a semaphore's or a
// GPU's.
[[nodiscard]] bool shares_memory(pid_t process);

// The pages that it has mapped other than for its own data. A shared mapping adds to them, and they
// are much quicker to read.
[[nodiscard]] std::uint64_t pages_beside_data(pid_t process);

// One that waits for a lock is not, while another thread of its process computes.
[[nodiscard]] bool is_asleep(pid_t process, pid_t thread);
[[nodiscard]] Activity activity_of(pid_t process, pid_t thread);
[[nodiscard]] std::vector<pid_t> threads_of(pid_t process);

}  // namespace ranksim::os
