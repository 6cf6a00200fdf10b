#include "sim/model/invariant.hpp"

#include "sim/model/world.hpp"
#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Invariant, AHostThatMisusesTheWorldIsToldInEveryBuild) {
  model::World world({.ranks = 2});
  world.finish(0);
  EXPECT_THAT([&] { world.finish(0); }, ::testing::ThrowsMessage<model::BrokenInvariant>(
                                            HasSubstr("it is not true that a rank finishes once")));
}

}  // namespace
}  // namespace ranksim::test
