// Bad files, a full disk, and other trouble from outside.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/command.hpp"

namespace ranksim {
namespace {

using ::testing::HasSubstr;

class Trouble : public test::CommandTest {};

TEST_F(Trouble, ATruncatedOrOversizedCaseIsRefusedAndLeftAlone) {
  shell(
      "ranksim fuzz mean_dtype; head -c 100 .ranksim/*.json >cut.json; truncate -s 257M huge.json");
  const Ended cut = shell("ranksim replay cut.json");
  EXPECT_EQ(cut.exit_code, 2);
  EXPECT_THAT(cut.err, HasSubstr("cut.json: not valid JSON"));
  EXPECT_EQ(read("cut.json").size(), 100U);
  const Ended huge = shell("ranksim replay huge.json");
  EXPECT_EQ(huge.exit_code, 2);
  EXPECT_THAT(huge.err, HasSubstr("256 MiB"));
}

TEST_F(Trouble, ASearchNeedsNoStandardError) {
  EXPECT_EQ(shell("ranksim fuzz mean_of_means --fixed --cases 50 2>&-").exit_code, 0);
  EXPECT_EQ(shell("ranksim fuzz mean_of_means 2>&- <&-").exit_code, 1);
}

TEST_F(Trouble, AFindingIsStillReportedWhenItsCaseCannotBeSaved) {
  write("file", "");
  const Ended blocked = shell("ranksim fuzz mean_dtype --out file/cases");
  EXPECT_EQ(blocked.exit_code, 1);
  EXPECT_THAT(blocked.out, HasSubstr("the case is not saved"));

  // A limit on the size of files stands in for a full disk.
  const Ended full = shell(R"(ranksim fuzz send_cycle >/dev/null; cat .ranksim/* >before
    (trap '' XFSZ; ulimit -f 0; ranksim fuzz mean_dtype) | cat; cat .ranksim/* | cmp - before && ls -A .ranksim | wc -l)");
  EXPECT_THAT(full.out, HasSubstr("the case is not saved"));
  EXPECT_THAT(full.out, ::testing::EndsWith("\n1\n"));

  const Ended report = shell("ranksim run mean_dtype --html /dev/full");
  EXPECT_EQ(report.exit_code, 2);
  EXPECT_THAT(report.err, HasSubstr("No space left"));
}

TEST_F(Trouble, RunsThatShareAFolderKeepEveryCaseWhole) {
  const Ended ended = shell(R"(
    for name in mean_dtype mean_dtype send_cycle mean_of_means; do ranksim fuzz $name >/dev/null & done; wait
    for file in .ranksim/*; do ranksim replay $file >/dev/null; echo -n $?; done; ls -A .ranksim | wc -l)");
  EXPECT_EQ(ended.out, "1113\n");
}

TEST_F(Trouble, AReportIsNeverWrittenOverACaseOrAnotherReport) {
  shell("ranksim fuzz mean_of_means --out found; cp found/*.json case.json; ln -s case.json link");
  const std::string saved = read("case.json");
  for (const std::string command :
       {"replay case.json --json case.json", "replay case.json --json ./case.json",
        "replay link --html case.json", "run mean_dtype --junit link",
        "validate --backend gloo . --json case.json", "exec --json case.json -- cat case.json",
        "run mean_dtype --json twice --html ./twice"}) {
    const Ended ended = shell("ranksim " + command);
    EXPECT_EQ(ended.exit_code, 2) << command;
    EXPECT_THAT(ended.err, HasSubstr("give the report another name"));
    EXPECT_EQ(read("case.json"), saved);
  }
  EXPECT_EQ(shell("ranksim replay case.json --json /dev/null --html /dev/null").exit_code, 1);
}

TEST_F(Trouble, ARunThatNeverEndsIsUndecidedAtItsTimeAndLeavesNoReportIfCancelled) {
  const Ended timed = shell("unruly run never_ends --time 0.2 --json report.json");
  EXPECT_EQ(timed.exit_code, 3);
  EXPECT_THAT(read("report.json"), HasSubstr("--time of 0.2 s"));
  EXPECT_EQ(shell("ranksim run mean_dtype --time 600").exit_code, 1);
  const Ended cancelled = shell(R"("$UNRULY" run never_ends --json report.json >log &
    until test -s log; do sleep 0.01; done; kill $!; wait $!; echo $?; ls)");
  EXPECT_EQ(cancelled.out, "143\nlog\n");
}

TEST_F(Trouble, TheMemoryRefusalCountsTheJobs) {
  const Ended ended = shell("ranksim fuzz mean_dtype --ranks 1-1000000 -j 1024");
  EXPECT_EQ(ended.exit_code, 2);
  EXPECT_THAT(ended.err, HasSubstr("1000000 ranks in each of 1024 jobs"));
}

TEST_F(Trouble, ThePageStaysSmallAtAnyScale) {
  for (const char* name : {"send_cycle", "mean_dtype"}) {
    shell(std::string("ranksim run -n 20000 --html page.html ") + name);
    EXPECT_THAT(read("page.html"), HasSubstr("first divergence"));
    EXPECT_THAT(read("page.html"), HasSubstr("id=shards"));
    EXPECT_LT(read("page.html").size(), 60'000U);
  }
}

}  // namespace
}  // namespace ranksim
