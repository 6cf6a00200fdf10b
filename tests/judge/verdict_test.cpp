#include "sim/judge/verdict.hpp"

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

Outcome with_a_warning() {
  Outcome outcome;
  outcome.findings.push_back({FindingKind::numeric_loss, Severity::warning, "lost"});
  return outcome;
}

TEST(VerdictOfARun, AWarningDecidesOnlyUnderStrict) {
  for (const bool strict : {false, true}) {
    Outcome outcome = with_a_warning();
    judge::settle_verdict(outcome, strict, {});
    EXPECT_EQ(outcome.verdict, strict ? Verdict::finding : Verdict::clean);
  }
}

TEST(VerdictOfARun, TheFirstDoubtKeepsItFromBeingCleanAndAnErrorOutweighsIt) {
  Outcome outcome = with_a_warning();
  judge::leave_undecided(outcome, "first");
  judge::leave_undecided(outcome, "second");
  EXPECT_EQ(undecided_for(outcome), "first");

  judge::lead_with(outcome, {.kind = FindingKind::wrong_result, .message = "wrong"});
  judge::leave_undecided(outcome, "third");
  EXPECT_EQ(outcome.verdict, Verdict::finding);
  EXPECT_EQ(digest(outcome), "wrong_result; warning numeric_loss");
}

}  // namespace
}  // namespace ranksim::test
