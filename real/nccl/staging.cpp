#include "real/nccl/staging.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ranksim::real {

Staging::Staging(Spare& spare, std::size_t bytes)
    : spare_(spare), bytes_(bytes), capacity_(std::bit_ceil(std::max<std::size_t>(bytes, 4096))) {
  if (const auto found = spare.find(capacity_); found != spare.end()) {
    block_ = spare.extract(found).mapped();
    return;
  }
  RANKSIM_CALL(cudaHostAlloc, reinterpret_cast<void**>(&block_.pinned), capacity_,
               cudaHostAllocDefault);
  RANKSIM_CALL(cudaMalloc, reinterpret_cast<void**>(&block_.device), capacity_);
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
