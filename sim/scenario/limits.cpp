#include "sim/scenario/limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

#include "ranksim/error.hpp"
#include "ranksim/run.hpp"

namespace ranksim::scenario {
namespace {

constexpr double kGiB = 1 << 30;

// What the machine has free, or a container's limit if that is less.
double available_bytes() {
  double available = std::numeric_limits<double>::infinity();
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    if (double kib = 0; word == "MemAvailable:" && meminfo >> kib) available = kib * 1024;
  }
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (double limit = 0; std::ifstream(path) >> limit) available = std::min(available, limit);
  }
  return available;
}

}  // namespace

void check_rank_count(std::int64_t ranks) {
  if (ranks < 1 || ranks > kMaxRanks) {
    throw InputError(fmt::format("a run takes 1 to {} ranks, not {}", kMaxRanks, ranks));
  }
}

void check_process_ranks(std::int64_t ranks) {
  constexpr double kBytesPerProcess = 8 << 20;
  if (ranks < 1 || ranks > kMostProcessRanks) {
    throw InputError(
        fmt::format("a run takes 1 to {} process ranks, not {}", kMostProcessRanks, ranks));
  }
  check_memory(static_cast<double>(ranks) * kBytesPerProcess, static_cast<double>(ranks), "ranks");
}

void check_memory(double bytes, double count, std::string_view things) {
  if (bytes < kGiB / 16) return;  // not worth reading any file for
  const double available = available_bytes();
  if (bytes > available) {
    throw InputError(
        fmt::format("{:.0f} {} need about {:.1f} GiB of memory, and {:.1f} GiB is available", count,
                    things, bytes / kGiB, available / kGiB));
  }
}

}  // namespace ranksim::scenario
