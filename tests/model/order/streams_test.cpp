#include "sim/model/order/streams.hpp"

#include <gtest/gtest.h>

#include <set>

#include "ranksim/rng.hpp"

namespace ranksim::test {
namespace {

using Access = model::Streams::Access;

std::set<std::uintptr_t> bytes_used_by(const Access& access) {
  std::set<std::uintptr_t> used;
  for (std::size_t offset = 0; offset < access.bytes; ++offset) {
    if (access.period_bytes == 0 || offset % access.period_bytes < access.run_bytes)
      used.insert(access.address + offset);
  }
  return used;
}

TEST(Streams, AccessesWithGapsConflictJustIfTheyShareAByte) {
  Rng rng(0);
  const auto draw = [&] {
    Access access{rng.below(24), 1 + rng.below(5), true, {}};
    if (rng.below(3) == 0) return access;
    access.run_bytes = access.bytes;
    access.period_bytes = access.run_bytes + 1 + rng.below(6);
    access.bytes += access.period_bytes * rng.below(4);
    return access;
  };
  for (int round = 0; round < 5000; ++round) {
    const Access one = draw();
    const Access other = draw();
    std::set<std::uintptr_t> all = bytes_used_by(one);
    std::set<std::uintptr_t> shared = bytes_used_by(other);
    all.merge(shared);  // which leaves behind those that it has already
    ASSERT_EQ(one.conflicts_with(other), !shared.empty()) << "round " << round;
  }
}

}  // namespace
}  // namespace ranksim::test
