// Compiles only if the stand-ins' constants, layouts and functions fit the real headers.

#ifdef RANKSIM_CHECK_NCCL
#include <nccl.h>
#else
#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>
#endif

#include <array>
#include <type_traits>

#define RANKSIM_EXPORT inline
#ifdef RANKSIM_CHECK_NCCL
#include "sim/hosts/cuda/standin/nccl.cpp"
#else
#include "sim/hosts/cuda/standin/cudart.cpp"
#endif

namespace ranksim::standin {
namespace {

// NOLINTBEGIN(bugprone-sizeof-expression): it is the pointers that are passed.

// What the calling convention sees of a function.
template <class Result, class... Arguments>
constexpr auto shape_of(Result (* /*function*/)(Arguments...)) {
  return std::array{sizeof(Result),
                    (sizeof(Arguments) + (std::is_pointer_v<Arguments> ? 1000 : 0))...};
}

// NOLINTEND(bugprone-sizeof-expression)

#define RANKSIM_SAME(name) \
  static_assert(shape_of(decltype(&::name){}) == shape_of(decltype(&standin::name){}));
#define RANKSIM_EQUAL(ours, theirs) \
  static_assert(static_cast<long>(ours) == static_cast<long>(theirs))

#ifdef RANKSIM_CHECK_NCCL
#include "nccl_names.inc"
RANKSIM_EQUAL(kNcclInvalidArgument, ncclInvalidArgument);
RANKSIM_EQUAL(kNcclInProgress, ncclInProgress);
RANKSIM_EQUAL(kNcclHostScalar, ncclScalarHostImmediate);
RANKSIM_EQUAL(kNcclBuiltInOps, ncclNumOps);
RANKSIM_EQUAL(model::kNoColor, NCCL_SPLIT_NOCOLOR);
RANKSIM_EQUAL(offsetof(Config, blocking), offsetof(ncclConfig_t, blocking));
RANKSIM_EQUAL(DType::boolean, ncclNumTypes);
RANKSIM_EQUAL(DType::int64, ncclInt64);
RANKSIM_EQUAL(DType::float16, ncclFloat16);
RANKSIM_EQUAL(DType::float8_e4m3, ncclFloat8e4m3);
RANKSIM_EQUAL(Op::min, ncclMin);
RANKSIM_EQUAL(Op::avg, ncclAvg);
#else
#include "cudart_names.inc"
RANKSIM_EQUAL(kCudaInvalidValue, cudaErrorInvalidValue);
RANKSIM_EQUAL(kCudaOutOfMemory, cudaErrorMemoryAllocation);
RANKSIM_EQUAL(kCudaInvalidDevice, cudaErrorInvalidDevice);
RANKSIM_EQUAL(kCudaNotReady, cudaErrorNotReady);
RANKSIM_EQUAL(kNonBlockingStream, cudaStreamNonBlocking);
RANKSIM_EQUAL(kMaxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
RANKSIM_EQUAL(kWarpSize, cudaDevAttrWarpSize);
RANKSIM_EQUAL(kMultiProcessorCount, cudaDevAttrMultiProcessorCount);
RANKSIM_EQUAL(kPciBusId, cudaDevAttrPciBusId);
RANKSIM_EQUAL(kUnifiedAddressing, cudaDevAttrUnifiedAddressing);
RANKSIM_EQUAL(kComputeCapabilityMajor, cudaDevAttrComputeCapabilityMajor);
RANKSIM_EQUAL(kManagedMemory, cudaDevAttrManagedMemory);
RANKSIM_EQUAL(sizeof(DeviceProperties), sizeof(cudaDeviceProp));
RANKSIM_EQUAL(offsetof(DeviceProperties, total_memory), offsetof(cudaDeviceProp, totalGlobalMem));
RANKSIM_EQUAL(offsetof(DeviceProperties, warp_size), offsetof(cudaDeviceProp, warpSize));
RANKSIM_EQUAL(offsetof(DeviceProperties, max_threads_per_block),
              offsetof(cudaDeviceProp, maxThreadsPerBlock));
RANKSIM_EQUAL(offsetof(DeviceProperties, major), offsetof(cudaDeviceProp, major));
RANKSIM_EQUAL(offsetof(DeviceProperties, multiprocessors),
              offsetof(cudaDeviceProp, multiProcessorCount));
RANKSIM_EQUAL(offsetof(DeviceProperties, pci_bus), offsetof(cudaDeviceProp, pciBusID));
RANKSIM_EQUAL(offsetof(DeviceProperties, max_threads_per_multiprocessor),
              offsetof(cudaDeviceProp, maxThreadsPerMultiProcessor));
RANKSIM_EQUAL(offsetof(PointerAttributes, host_pointer),
              offsetof(cudaPointerAttributes, hostPointer));
#endif

}  // namespace
}  // namespace ranksim::standin
