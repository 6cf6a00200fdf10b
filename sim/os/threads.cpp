#include "sim/os/threads.hpp"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <system_error>

namespace ranksim::os {
namespace {

// The fields after its name, of which the first is its state. Empty if the thread is gone.
std::string stat_of(pid_t process, pid_t thread) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/task/{}/stat", process, thread)), line, '\0');
  const std::size_t name_end = line.rfind(") ");
  return name_end == std::string::npos ? "" : line.substr(name_end + 2);
}

// 'R', 'S' and so on; 'X' if the thread is gone.
char state_of(pid_t process, pid_t thread) { return (stat_of(process, thread) + 'X').front(); }

}  // namespace

Usage usage_of(pid_t process, pid_t thread) {
  std::istringstream fields(stat_of(process, thread));
  const auto after = [&](int skipped) -> std::istream& {
    for (std::string field; skipped > 0; --skipped) fields >> field;
    return fields;
  };
  Usage usage;
  after(7) >> usage.page_faults;
  after(3) >> usage.user_ticks >> usage.kernel_ticks;
  std::ifstream traffic(fmt::format("/proc/{}/task/{}/io", process, thread));
  for (std::string name; traffic >> name;) {
    if (name == "rchar:") traffic >> usage.bytes_read;
    if (name == "syscr:") traffic >> usage.reads;
  }
  return usage;
}

bool shares_memory(pid_t process) {
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  for (std::string line; std::getline(maps, line);) {
    const auto holds = [&](const char* text) { return line.find(text) != std::string::npos; };
    if (holds(" rw-s ") && !holds(" /dev/shm/sem.") && !holds(" /dev/nvidia")) return true;
  }
  return false;
}

std::uint64_t pages_beside_data(pid_t process) {
  std::ifstream file(fmt::format("/proc/{}/statm", process));
  std::array<std::uint64_t, 6> pages{};  // from all of them, to those of data and stack
  for (std::uint64_t& each : pages) file >> each;
  return pages.front() - pages.back();
}

bool is_asleep(pid_t process, pid_t thread) {
  const auto computes = [&](pid_t other) {
    return other != gettid() && state_of(process, other) == 'R';
  };
  if (state_of(process, thread) != 'S') return false;
  if (activity_of(process, thread) == Activity::locked &&
      std::ranges::any_of(threads_of(process), computes))
    return false;
  return state_of(process, thread) == 'S';  // a helper that has just ended has woken it first
}

SystemCall system_call_of(pid_t process, pid_t thread) {
  std::ifstream file(fmt::format("/proc/{}/task/{}/syscall", process, thread));
  if (file.peek() == 'r') return {SystemCall::kRunning};
  SystemCall call;
  file >> call.number >> std::hex;
  for (std::uint64_t& argument : call.arguments) file >> argument;
  return file ? call : SystemCall{};
}

Activity activity_of(pid_t process, pid_t thread) {
  const char state = state_of(process, thread);
  if (state == 'X' || state == 'Z') return Activity::gone;
  if (state != 'S') return Activity::working;

  const auto [call, arguments] = system_call_of(process, thread);
  if (call == SystemCall::kRunning) return Activity::working;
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

}  // namespace ranksim::os
