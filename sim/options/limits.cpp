#include "sim/options/limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

#include "ranksim/error.hpp"
#include "ranksim/run.hpp"

namespace ranksim::options {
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

void check_memory_of_ranks(std::int64_t ranks, std::uint64_t jobs, double bytes_per_rank) {
  const auto count = static_cast<double>(ranks);
  check_memory(count * static_cast<double>(jobs) * bytes_per_rank, count,
               jobs == 1 ? "ranks" : fmt::format("ranks in each of {} jobs (-j)", jobs));
}

}  // namespace

void check_rank_count(std::int64_t ranks) {
  if (ranks < 1 || ranks > kMaxRanks) {
    throw InputError(fmt::format("a run takes 1 to {} ranks, not {}", kMaxRanks, ranks));
  }
}

void check_rank_range(const RankRange& ranks) {
  check_rank_count(ranks.fewest);
  check_rank_count(ranks.most);
  if (ranks.fewest > ranks.most)
    throw InputError(
        fmt::format("the rank counts {}-{} are the wrong way round", ranks.fewest, ranks.most));
}

void check_fiber_ranks(std::int64_t ranks, std::uint64_t jobs) {
  constexpr double kBytesPerFiber = 12 << 10;  // its first pages, their tables, and its state
  check_rank_count(ranks);
  check_memory_of_ranks(ranks, jobs, kBytesPerFiber);
}

void check_process_ranks(std::int64_t ranks, std::uint64_t jobs) {
  constexpr double kBytesPerProcess = 8 << 20;
  if (ranks < 1 || ranks > kMostProcessRanks) {
    throw InputError(
        fmt::format("a run takes 1 to {} process ranks, not {}", kMostProcessRanks, ranks));
  }
  check_memory_of_ranks(ranks, jobs, kBytesPerProcess);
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

}  // namespace ranksim::options
