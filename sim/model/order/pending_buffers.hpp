#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "sim/model/operation.hpp"

namespace ranksim::model {

enum class Use : std::uint8_t { read, write, release };

struct Race {
  PendingCall* pending;
  bool on_output;
};

// The memory that one rank has lent to its pending calls, and the copies that they work on.
// Under the nccl rules, calls that follow one another may share memory: each sees what the earlier
// ones wrote.
class PendingBuffers {
 public:
  // Takes the copies, and starts to watch. A race with a call that is not ordered before it is
  // returned instead.
  std::optional<Race> add(PendingCall& pending);

  // For a call that is about to start: lays the results of earlier calls over its input.
  void take_earlier_results(PendingCall& pending) const;

  // Writes a finished call's output to the caller's memory, unless that was changed meanwhile.
  std::optional<Race> deliver(PendingCall& pending);

  // Stops watching; the call's memory is never touched again.
  void forget(PendingCall& pending);

  [[nodiscard]] std::optional<Race> find_race(const std::byte* data, std::size_t size,
                                              Use use) const;

 private:
  class Ranges {
   public:
    void insert(const std::byte* data, std::size_t size, PendingCall& owner);
    void erase(const std::byte* data, const PendingCall& owner);

    // In the order in which they were posted.
    [[nodiscard]] std::vector<PendingCall*> overlapping(const std::byte* data,
                                                        std::size_t size) const;

   private:
    struct Range {
      std::uintptr_t end;
      std::uint64_t serial;
      PendingCall* owner;
    };

    std::multimap<std::uintptr_t, Range> by_start_;
    std::size_t longest_ = 0;
    std::uint64_t inserted_ = 0;
  };

  Ranges inputs_;
  Ranges outputs_;
};

}  // namespace ranksim::model
