#include "sim/hosts/torch/mirror.hpp"

#include <stdexcept>

namespace ranksim::torch {

std::byte* Mirror::hold(const Range& range) {
  if (range.bytes == 0) return nullptr;
  if (range.address < range.block || range.address - range.block + range.bytes > range.block_bytes)
    throw std::runtime_error("a rank passed a buffer that lies outside its storage");
  Block& block = blocks_[{range.block, range.block_bytes}];
  if (block.holders++ == 0)
    block.bytes = std::make_unique_for_overwrite<std::byte[]>(range.block_bytes);
  return find(range);
}

void Mirror::release(const Range& range) {
  if (range.bytes == 0) return;
  const auto block = blocks_.find({range.block, range.block_bytes});
  model::invariant(block != blocks_.end(), "memory is held when it is released");
  if (--block->second.holders == 0) blocks_.erase(block);
}

std::byte* Mirror::find(const Range& range) const {
  const auto block = blocks_.find({range.block, range.block_bytes});
  if (block == blocks_.end() || range.bytes == 0) return nullptr;
  return block->second.bytes.get() + (range.address - range.block);
}

}  // namespace ranksim::torch
