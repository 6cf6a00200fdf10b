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
