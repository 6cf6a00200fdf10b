#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <utility>

#include "sim/hosts/server/protocol.hpp"

namespace ranksim::torch {

using namespace server;

// The server's copy of the memory that one rank has lent to its calls. Ranges that overlap in the
// rank overlap here, so the World sees what it would see on the rank's own memory.
class Mirror {
 public:
  // The range here, which stays valid until it is released. Null for an empty range.
  std::byte* hold(const Range& range);
  void release(const Range& range);

  // Null unless the range's block is held.
  [[nodiscard]] std::byte* find(const Range& range) const;

 private:
  struct Block {
    std::unique_ptr<std::byte[]> bytes;  // pages that no call uses are never touched
    std::size_t holders = 0;
  };

  std::map<std::pair<std::uintptr_t, std::size_t>, Block> blocks_;
};

}  // namespace ranksim::torch
