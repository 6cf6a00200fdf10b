#pragma once

#include <cstddef>
#include <map>

#include "real/nccl/api.hpp"

namespace ranksim::real {

// Carries a caller's buffer to the GPU and back, in stream order and without blocking the host: a
// call then sees what the calls before it wrote, and a race on the buffer is a real one.
class Staging {
 public:
  // Pinned and device memory of one size. Freeing either would wait for the whole device, which may
  // be waiting for a peer, so blocks are used again and never freed.
  struct Block {
    std::byte* pinned = nullptr;
    std::byte* device = nullptr;
  };
  using Spare = std::multimap<std::size_t, Block>;

  // Allocating may wait for the device too, so enough small blocks for most code are made at once.
  static void reserve(Spare& spare);

  // It must live until the stream has passed its copies.
  Staging(Spare& spare, std::size_t bytes);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() { spare_.emplace(capacity_, block_); }

  [[nodiscard]] std::byte* device() const { return block_.device; }

  void upload(const std::byte* from, cudaStream_t stream);
  void download(std::byte* to, cudaStream_t stream);

 private:
  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  static void copy_on_host(Copy& copy, cudaStream_t stream);

  Spare& spare_;
  std::size_t bytes_;
  std::size_t capacity_;
  Block block_;
  Copy in_{};
  Copy out_{};
};

}  // namespace ranksim::real
