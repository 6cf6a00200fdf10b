#include "sim/options/flags.hpp"

#include <set>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

using options::Command;

std::string complaint_about_flags(Command command, options::Given given) {
  try {
    static_cast<void>(options::read_flags(command, std::move(given)));
  } catch (const InputError& error) {
    return error.what();
  }
  return "none";
}

TEST(Flags, AFlagReadsTheSameForEveryoneWhoTakesIt) {
  for (const Command command :
       {Command::fuzz, Command::libfuzzer, Command::script_fuzz, Command::keywords}) {
    const options::Options read =
        options::read_flags(command, {{"ranks", " 2, 4"}, {"rules", "GLOO"}, {"strict", ""}});
    EXPECT_EQ(read.rank_counts(), (Ints{2, 4}));
    EXPECT_EQ(read.rules, Rules::gloo);
    EXPECT_TRUE(read.strict);
  }
}

TEST(Flags, NoCommandHasANameTwice) {
  for (int command = 0; command <= static_cast<int>(Command::keywords); ++command) {
    std::set<std::string> names;
    for (const options::Flag& flag : options::flags_of(static_cast<Command>(command)))
      EXPECT_TRUE(names.insert(flag.name).second) << flag.name;
  }
}

TEST(Flags, AComplaintNamesTheFlagAsItsUserWritesIt) {
  EXPECT_THAT(complaint_about_flags(Command::fuzz, {{"cases", "0"}}),
              ::testing::StartsWith("--cases"));
  EXPECT_THAT(complaint_about_flags(Command::keywords, {{"cases", "0"}}),
              ::testing::StartsWith("cases"));
  EXPECT_THAT(complaint_about_flags(Command::libfuzzer, {{"jobs", "2"}}),
              HasSubstr("'--jobs' is not one of --ranks="));
  EXPECT_EQ(complaint_about_flags(Command::run, {{"share-gpu", ""}}),
            "--share-gpu is for --backend nccl");
}

TEST(Flags, AReplayKeepsThoseThatDecideTheVerdict) {
  const options::Options read = options::read_flags(
      Command::script_fuzz, {{"cases", "5"}, {"timeout", "2"}, {"allow", "deadlock@a b.py"}});
  EXPECT_EQ(read.replay_flags(), " --timeout 2 --allow 'deadlock@a b.py'");
}

}  // namespace
}  // namespace ranksim::test
