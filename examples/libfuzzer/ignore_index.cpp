// A fault behind one value in four billion: blind search misses it, and libFuzzer, which sees the
// comparison, finds it in a moment. Build it with clang, and
//
//   ranksim_add_fuzzer(ignore_index_fuzzer SCENARIO ignore_index SOURCES ignore_index.cpp)

#include <ranksim/ranksim.hpp>

namespace ignore_index {

using namespace ranksim;

constexpr std::int32_t kIgnoreIndex = 0x1badc0de;

std::int64_t count_ignored(const Shard& shard) {
  std::int64_t ignored = 0;
  for (const Batch& batch : shard) {
    for (const std::int32_t label : batch.column<std::int32_t>("label")) {
      if (label == kIgnoreIndex) ++ignored;
    }
  }
  return ignored;
}

// To save a call, the count is reduced only when there is something to count.
std::int64_t faulty(Comm& comm, const Shard& shard) {
  std::int64_t ignored = count_ignored(shard);
  if (ignored != 0) comm.all_reduce(ignored);
  return ignored;
}

std::int64_t fixed(Comm& comm, const Shard& shard) {
  std::int64_t ignored = count_ignored(shard);
  comm.all_reduce(ignored);
  return ignored;
}

RANKSIM_REGISTER(Scenario("ignore_index", faulty)
                     .fixed_by(fixed)
                     .column("label", integers(INT32_MIN, INT32_MAX)));

}  // namespace ignore_index
