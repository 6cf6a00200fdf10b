#include "sim/report/reviews.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

namespace ranksim::report {
namespace {

Outcome outcome_to_review(const std::string& file, const std::string& message) {
  Side ended;
  ended.ranks = {1};
  ended.note = "ended";
  ended.stack = {{file, 3, "step"}};
  Side waiting;
  waiting.ranks = {0};
  waiting.call = "barrier";
  waiting.stack = {{"/lib/sync.py", 9, "sync", "", true}, {file, 7, "step"}};
  Outcome outcome;
  outcome.verdict = Verdict::finding;
  outcome.findings = {{FindingKind::missing_rank, Severity::error, message, {ended, waiting}}};
  return outcome;
}

nlohmann::json sarif_run_of(const Outcome& outcome) {
  return nlohmann::json::parse(render_sarif({&outcome, 1}))["runs"][0];
}

TEST(Sarif, PutsAFindingOnTheUsersLineOfTheCall) {
  const auto run = sarif_run_of(outcome_to_review("/job/a b#.py", "see [this](https://x)"));
  const auto& result = run["results"][0];
  EXPECT_EQ(result["ruleId"], "missing_rank");
  EXPECT_EQ(result["ruleId"], run["tool"]["driver"]["rules"][0]["id"]);
  const auto& place = result["locations"][0]["physicalLocation"];
  EXPECT_EQ(place["artifactLocation"]["uri"], "file:///job/a%20b%23.py");
  EXPECT_EQ(place["region"]["startLine"], 7);
  EXPECT_EQ(result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"], 3);
  EXPECT_THAT(result["message"]["text"], testing::StartsWith(R"(see \[this\](https://x))"));
}

TEST(Sarif, PutsAFindingInALibraryOnTheLineOfTheCheck) {
  Outcome outcome = outcome_to_review("/job/metric.py", "");
  const Frame check{"/job/test.py", 21, "test"};
  const auto line = [&] {
    const auto run = nlohmann::json::parse(render_sarif({&outcome, 1}, &check))["runs"][0];
    return run["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"].get<int>();
  };
  EXPECT_EQ(line(), 7);
  for (Side& side : outcome.findings[0].sides) side.stack.pop_back();
  EXPECT_EQ(line(), 21);
}

TEST(Sarif, PutsARanksOwnErrorOnTheLineThatRaised) {
  Outcome outcome = outcome_to_review("/job/train.py", "");
  outcome.findings[0].kind = FindingKind::rank_error;
  outcome.blocked = {outcome.findings[0].sides.back()};
  outcome.findings[0].sides.pop_back();
  const auto run = sarif_run_of(outcome);
  EXPECT_EQ(run["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"], 3);
}

TEST(Sarif, TellsACleanRunFromOneWithNoVerdict) {
  Outcome outcome;
  EXPECT_EQ(sarif_run_of(outcome)["invocations"][0]["executionSuccessful"], true);
  outcome.verdict = Verdict::undecided;
  const auto run = sarif_run_of(outcome);
  EXPECT_EQ(run["invocations"][0]["executionSuccessful"], false);
  EXPECT_EQ(run["results"], nlohmann::json::array());
}

TEST(Annotations, AreOneLineWhateverTheUsersText) {
  const Outcome outcome = outcome_to_review("/job/a,b:c.py", "100%\n::add-mask::x");
  unsetenv("GITHUB_ACTIONS");
  EXPECT_EQ(render_annotations({&outcome, 1}), "");
  setenv("GITHUB_ACTIONS", "true", 1);
  const std::string line = render_annotations({&outcome, 1});
  unsetenv("GITHUB_ACTIONS");
  EXPECT_THAT(line, testing::StartsWith("::error file=/job/a%2Cb%3Ac.py,line=7,title=ranksim "
                                        "missing_rank::100%25\\n::add-mask::x%0Arank 1: ended"));
  EXPECT_EQ(line.find('\n'), line.size() - 1);
}

}  // namespace
}  // namespace ranksim::report
