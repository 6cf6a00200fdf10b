#include "sim/process/threads.hpp"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <string>

namespace ranksim::process {
namespace {

// 'R', 'S' and so on; 'X' if the thread is gone.
char state_of(pid_t process, pid_t thread) {
  std::ifstream file(fmt::format("/proc/{}/task/{}/stat", process, thread));
  std::array<char, 128> start{};
  file.read(start.data(), start.size() - 1);
  const std::string_view line(start.data());
  const std::size_t name_end = line.rfind(") ");
  return name_end == std::string_view::npos ? 'X' : start.at(name_end + 2);
}

}  // namespace

bool is_asleep(pid_t process, pid_t thread) { return state_of(process, thread) == 'S'; }

Activity activity_of(pid_t process, pid_t thread) {
  const char state = state_of(process, thread);
  if (state == 'X' || state == 'Z') return Activity::gone;
  if (state != 'S') return Activity::working;

  std::ifstream file(fmt::format("/proc/{}/task/{}/syscall", process, thread));
  if (file.peek() == 'r') return Activity::working;
  long call = -1;
  std::array<std::uint64_t, 4> arguments{};
  file >> call >> std::hex;
  for (std::uint64_t& argument : arguments) file >> argument;
  if (!file) return Activity::waiting;  // some systems hide it
  if (call == SYS_clock_nanosleep || call == SYS_nanosleep) return Activity::working;
  if (call == SYS_wait4 || call == SYS_waitid) return Activity::locked;
  const int operation = static_cast<int>(arguments[1]) & FUTEX_CMD_MASK;
  const bool waits =
      call == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
  return waits && arguments[3] == 0 ? Activity::locked : Activity::waiting;
}

std::vector<pid_t> threads_of(pid_t process) {
  std::vector<pid_t> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/task", process), error), end;
       !error && entry != end; entry.increment(error)) {
    threads.push_back(std::stoi(entry->path().filename()));
  }
  return threads;
}

}  // namespace ranksim::process
