#include "sim/model/invariant.hpp"

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Invariant, ABrokenOneIsNeitherCleanNorLaidToARank) {
  const Outcome outcome = run(2, [](Comm& comm) {
    comm.barrier();
    model::invariant(comm.rank() == 0, "only rank 0 comes here");
  });
  EXPECT_THAT(undecided_for(outcome), HasSubstr("it is not true that only rank 0 comes here"));
  EXPECT_EQ(digest(outcome), "");
}

}  // namespace
}  // namespace ranksim::test
