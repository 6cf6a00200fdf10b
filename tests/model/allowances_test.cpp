#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

void overflows(Comm& comm) {
  Float16 large(40000);
  comm.all_reduce(large, Op::sum, Site{"src/metric.cpp", "compute", 12});
}

TEST(Allowances, MatchByKindAndByTheEndOfAPathAndALine) {
  const auto is_allowed = [](const std::string& text) {
    const Outcome outcome = run(2, overflows, {.strict = true, .allow = {text}});
    return outcome.verdict == Verdict::clean && outcome.notices.size() == 1;
  };
  for (const char* text :
       {"numeric_loss", " Numeric_Loss ", "numeric_loss@metric.cpp",
        "numeric_loss@./src/metric.cpp:12", "numeric_loss@/home/me/src/metric.cpp"})
    EXPECT_TRUE(is_allowed(text)) << text;
  for (const char* text : {"deadlock", "numeric_loss@ric.cpp", "numeric_loss@lib/metric.cpp",
                           "numeric_loss@metric.cpp:13"})
    EXPECT_FALSE(is_allowed(text)) << text;
  for (const char* text :
       {"", "overflow", "nondeterminism", "deadlock@", "deadlock@a.cpp:x", "deadlock@a.cpp:0"})
    EXPECT_THROW(is_allowed(text), InputError) << text;
}

TEST(Allowances, ARunGoesOnPastAnAllowedRaceToTheFaultBehindIt) {
  const auto races = [](Comm& comm) {
    Tensor loss = Tensor::of({1.0});
    Work first = comm.async().all_reduce(loss, Op::sum, at(1));
    loss.scale(2);
    first.wait();
    if (comm.rank() == 0) comm.barrier(at(2));
  };
  EXPECT_THAT(run(2, races), HasFinding(FindingKind::buffer_race));
  const Outcome outcome = run(2, races, {.allow = {"buffer_race@metric.cpp:1"}});
  EXPECT_THAT(outcome, HasFinding(FindingKind::missing_rank));
  EXPECT_THAT(outcome.notices, ElementsAre(HasSubstr("allowed: rank 0 wrote to")));
}

TEST(Allowances, CallsThatShareABufferOrGeneratorsThatDifferMayBeAllowed) {
  const auto overlaps = [](Comm& comm) {
    int value = 1;
    comm.grouped([&] {
      comm.all_reduce(value);
      comm.all_reduce(value);
    });
    check_rng_sync(comm, comm.rng(), Must::agree);
  };
  EXPECT_THAT(run(2, overlaps, {.allow = {"buffer_race"}}), HasFinding(FindingKind::rng_desync));
  EXPECT_THAT(run(2, overlaps, {.allow = {"buffer_race", "rng_desync"}}), IsClean());
}

TEST(Allowances, AFindingThatStopsTheRunStays) {
  const auto hangs = [](Comm& comm) {
    if (comm.rank() == 0) comm.barrier();
  };
  const Outcome outcome = run(2, hangs, {.allow = {"missing_rank"}});
  EXPECT_EQ(outcome.verdict, Verdict::finding);
  EXPECT_THAT(outcome.notices, ElementsAre(HasSubstr("cannot go on past it")));
}

}  // namespace
}  // namespace ranksim::test
