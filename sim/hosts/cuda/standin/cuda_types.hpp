#pragma once

#include <array>
#include <cstddef>

// The CUDA runtime's constants and layouts, as far as the stand-in uses them.
namespace ranksim::standin {

enum CudaError : int {
  kCudaSuccess = 0,
  kCudaInvalidValue = 1,
  kCudaOutOfMemory = 2,
  kCudaInvalidDevice = 101,
  kCudaNotReady = 600,
};

enum CudaAttribute : int {
  kMaxThreadsPerBlock = 1,
  kWarpSize = 10,
  kMultiProcessorCount = 16,
  kPciBusId = 33,
  kUnifiedAddressing = 41,
  kComputeCapabilityMajor = 75,
  kManagedMemory = 83,
};

inline constexpr int kCudaVersion = 13000;
inline constexpr unsigned kNonBlockingStream = 1;

struct DeviceProperties {
  std::array<char, 256> name;
  std::array<char, 16> uuid;
  std::array<char, 12> unused_1;
  std::size_t total_memory;
  std::size_t shared_memory_per_block;
  int registers_per_block;
  int warp_size;
  std::size_t pitch;
  int max_threads_per_block;
  std::array<int, 6> max_block_and_grid;
  std::size_t constant_memory;
  int major;
  int minor;
  std::array<std::size_t, 2> alignments;
  int multiprocessors;
  std::array<int, 40> unused_2;
  std::size_t surface_alignment;
  std::array<int, 2> unused_3;
  int pci_bus;
  std::array<int, 8> unused_4;
  int max_threads_per_multiprocessor;
  std::array<int, 100> unused_5;
};

struct DeviceProperties12 {
  std::array<std::byte, offsetof(DeviceProperties, multiprocessors)> as_in_13;
  int device_overlap;
  int multiprocessors;
  std::array<int, 48> unused_1;
  int pci_bus;
  std::array<int, 9> unused_2;
  int max_threads_per_multiprocessor;
  std::array<int, 101> unused_3;
};

struct PointerAttributes {
  int type;  // 0 for ordinary memory, 1 pinned, 2 device, 3 managed
  int device;
  const void* device_pointer;
  const void* host_pointer;
};

}  // namespace ranksim::standin
