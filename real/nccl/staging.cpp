#include "real/nccl/staging.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ranksim::real {

namespace {

constexpr std::size_t kLeastBlockBytes = std::size_t{16} << 10;
constexpr std::size_t kReservedBlocks = 512;

Staging::Block allocate(std::size_t bytes) {
  Staging::Block block;
  RANKSIM_CALL(cudaHostAlloc, reinterpret_cast<void**>(&block.pinned), bytes, cudaHostAllocDefault);
  RANKSIM_CALL(cudaMalloc, reinterpret_cast<void**>(&block.device), bytes);
  return block;
}

}  // namespace

void Staging::reserve(Spare& spare) {
  const Block all = allocate(kReservedBlocks * kLeastBlockBytes);
  for (std::size_t at = 0; at < kReservedBlocks * kLeastBlockBytes; at += kLeastBlockBytes) {
    spare.emplace(kLeastBlockBytes, Block{all.pinned + at, all.device + at});
  }
}

Staging::Staging(Spare& spare, std::size_t bytes)
    : spare_(spare), bytes_(bytes), capacity_(std::bit_ceil(std::max(bytes, kLeastBlockBytes))) {
  const auto found = spare.find(capacity_);
  block_ = found != spare.end() ? spare.extract(found).mapped() : allocate(capacity_);
}

void Staging::copy_on_host(Copy& copy, cudaStream_t stream) {
  const cudaHostFn_t run = [](void* argument) {
    const Copy& each = *static_cast<const Copy*>(argument);
    std::memcpy(each.to, each.from, each.bytes);
  };
  RANKSIM_CALL(cudaLaunchHostFunc, stream, run, &copy);
}

void Staging::upload(const std::byte* from, cudaStream_t stream) {
  if (bytes_ == 0) return;
  copy_on_host(in_ = {block_.pinned, from, bytes_}, stream);
  RANKSIM_CALL(cudaMemcpyAsync, block_.device, block_.pinned, bytes_, cudaMemcpyHostToDevice,
               stream);
}

void Staging::download(std::byte* to, cudaStream_t stream) {
  if (bytes_ == 0) return;
  RANKSIM_CALL(cudaMemcpyAsync, block_.pinned, block_.device, bytes_, cudaMemcpyDeviceToHost,
               stream);
  copy_on_host(out_ = {to, block_.pinned, bytes_}, stream);
}

}  // namespace ranksim::real
