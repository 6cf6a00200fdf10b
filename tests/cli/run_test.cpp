#include <gmock/gmock.h>

#include <algorithm>

#include "tests/support/command.hpp"

namespace ranksim {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class RunCommand : public test::CommandTest {};

TEST_F(RunCommand, ExitCodesFollowTheVerdict) {
  EXPECT_EQ(shell("ranksim run mean_dtype --fixed").exit_code, 0);
  EXPECT_EQ(shell("ranksim run mean_dtype").exit_code, 1);
  EXPECT_EQ(shell("ranksim run mean_dtype --no-fork").exit_code, 1);
  const Ended no_data = shell("ranksim run empty_rank_raises --fixed --shards ,");
  EXPECT_EQ(no_data.exit_code, 3);
  EXPECT_THAT(no_data.out, StartsWith("undecided: the case also fails on one rank"));
}

TEST_F(RunCommand, FlagsReachTheRun) {
  EXPECT_EQ(shell("ranksim run all_reduce_loop -n 010 --set steps=7 --seed 5 --rules gloo").out,
            "clean: all_reduce_loop on 10 ranks; seed 5, gloo rules, 70 calls\n");
  EXPECT_EQ(
      shell("ranksim run empty_rank_sum --shards '2+3, ,0' --json deep/report.json").exit_code, 1);
  EXPECT_THAT(read("deep/report.json"), HasSubstr(R"("shards": [[2,3],[],[0]])"));
}

TEST_F(RunCommand, ListHasALineForEachScenario) {
  const std::string out = shell("ranksim list").out;
  EXPECT_EQ(std::count(out.begin(), out.end(), '\n'), 16);
  EXPECT_THAT(out, StartsWith("all_reduce_loop "));
}

TEST_F(RunCommand, HelpHasExamples) {
  for (const char* command : {"ranksim --help", "ranksim run --help"}) {
    const Ended ended = shell(command);
    EXPECT_EQ(ended.exit_code, 0);
    EXPECT_THAT(ended.out, HasSubstr("ranksim run async_reuse --fixed"));
  }
}

TEST_F(RunCommand, BadInputGetsOneLineThatNamesItAndExitsTwo) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "give a command"},
      {"frobnicate", "frobnicate"},
      {"run", "NAME"},
      {"run mean_dtyp", "did you mean 'mean_dtype'?"},
      {"run $'a\\nb'", "'a\\nb'"},
      {"run mean_dtype --wat", "--wat"},
      {"run mean_dtype -n 0", "from 1 to 1048576"},
      {"run mean_dtype -n 1048577", "from 1 to 1048576"},
      {"run mean_dtype -n 99999999999999999999", "from 1 to 1048576"},
      {"run mean_dtype -n 2x", "'2x'"},
      {"run mean_dtype --seed=-1", "--seed"},
      {"run mean_dtype --rules mpi", "nccl or gloo"},
      {"run mean_dtype --timeout nan", "--timeout"},
      {"run mean_dtype --shards 2+,1", "rank 0"},
      {"run mean_dtype --shards 1,1 -n 3", "for 2 ranks, not 3"},
      {"run mean_dtype --shards 99999999999999", "GiB of memory"},
      {"run all_reduce_loop --set step=1", "it has steps"},
      {"run all_reduce_loop --set steps=0.5", "cannot be 0.5"},
      {"run all_reduce_loop --set steps", "KEY=VALUE"},
      {"fuzz mean_dtype -n 4-2", "wrong way round"},
      {"fuzz mean_dtype --part 5/4", "--part"},
      {"fuzz mean_dtype --cases 0", "--cases"},
      {"fuzz mean_dtype -j 2 --no-fork", "--no-fork"},
      {"replay nowhere.json", "cannot read nowhere.json: No such file"},
      {"replay .", "Is a directory"},
      {"run mean_dtype >/dev/full", "standard output"},
      {"run mean_dtype --json /dev/full", "No space left"},
  };
  for (const auto& [arguments, cause] : cases) {
    const Ended ended = shell("ranksim " + arguments);
    EXPECT_EQ(ended.exit_code, 2) << arguments;
    EXPECT_THAT(ended.err, StartsWith("error: ")) << arguments;
    EXPECT_THAT(ended.err, HasSubstr(cause)) << arguments;
    EXPECT_EQ(std::count(ended.err.begin(), ended.err.end(), '\n'), 1) << arguments;
  }
  EXPECT_THAT(shell("unruly run stalls --fixed").err, HasSubstr("has no fixed twin"));
}

TEST_F(RunCommand, ColourIsForTerminalsWithoutNoColor) {
  const std::string on_a_terminal =
      "TERM=xterm script -qec \"'" RANKSIM_RUNNER "' run mean_dtype\" /dev/null";
  EXPECT_THAT(shell("NO_COLOR= " + on_a_terminal).out, HasSubstr("\x1b[1;31m"));
  EXPECT_THAT(shell("NO_COLOR=1 " + on_a_terminal).out, StartsWith("error: dtype"));
  EXPECT_THAT(shell("ranksim run mean_dtype").out, Not(HasSubstr("\x1b")));
}

TEST_F(RunCommand, ARankThatTakesItsProcessDownStillGetsAReport) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"overflows", "rank 1 of 3 overflowed its stack of 8192 KiB [rank_error]"},
      {"stalls --timeout 0.3",
       "rank 1 of 3 stalled: it ran for 0.3 s without reaching a call [stalled]"},
      {"exits", "rank 1 of 3 ended the whole process [rank_error]"},
      {"is_killed", "rank 1 of 3 got SIGKILL"},
      {"aborts", "last words\nerror: rank 1 of 3 got SIGABRT"},
  };
  for (const auto& [arguments, headline] : cases) {
    const Ended ended = shell("rm -f report.json; unruly run " + arguments + " --json report.json");
    EXPECT_EQ(ended.exit_code, 1) << arguments;
    EXPECT_THAT(ended.out, HasSubstr(headline));
    EXPECT_THAT(read("report.json"), HasSubstr(R"("sides":[{"ranks":"1")")) << arguments;
  }
  EXPECT_THAT(shell("unruly run aborts").out,
              HasSubstr("after its all_reduce  tests/cli/unruly_scenarios.cpp:"));
}

TEST_F(RunCommand, AnExitWhileBeingUnwoundDoesNotReplaceTheCause) {
  for (const std::string verb : {"run", "fuzz"}) {
    EXPECT_THAT(shell("unruly " + verb + " exits_on_any_exception").out,
                HasSubstr("ended without calling barrier"));
  }
}

}  // namespace
}  // namespace ranksim
