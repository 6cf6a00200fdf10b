#pragma once

#include <array>
#include <cstddef>

// NCCL's constants and layouts, as far as the stand-in uses them. Its data types and ops have the
// numbers of our DType and Op.
namespace ranksim::standin {

enum NcclResult : int { kNcclSuccess = 0, kNcclInvalidArgument = 4, kNcclInProgress = 7 };

inline constexpr int kNcclVersion = 22809;
inline constexpr int kNcclHostScalar = 1;
inline constexpr int kNcclBuiltInOps = 5;

struct UniqueId {
  std::array<char, 128> bytes;
};

// Its first fields.
struct Config {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};

}  // namespace ranksim::standin
