#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>

#include "tests/support/command.hpp"
#include "tests/support/depth.hpp"

namespace ranksim {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

class OnGloo : public test::CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    if (RANKSIM_HAS_GLOO == 0) GTEST_SKIP() << "this build has no Gloo back end";
  }

  json report_of(const std::string& command, int exit_code) {
    const Ended ended = shell(command + " --backend gloo --json report.json");
    EXPECT_EQ(ended.exit_code, exit_code) << ended.out << ended.err;
    return json::parse(read("report.json"));
  }

  // A killed parent's children belong to init, which may be slow to reap them.
  void expect_nothing_left() {
    EXPECT_EQ(shell(R"sh(test "$(wc -l < pids)" = 3 || echo "not 3 ranks"
      for try in $(seq 100); do
        alive=$(ps -o stat= -p "$(paste -sd, pids)" | grep -v Z) || break
        sleep 0.05
      done
      echo -n "$alive"; rm -f pids report.json; ls -A | grep -vE '^.(script|out|err)$')sh")
                  .out,
              "");
  }
};

TEST_F(OnGloo, ValidatePassesAndShowsWhatEachFaultReallyDoes) {
  shell("ranksim fuzz empty_rank_raises");
  const json report = report_of("ranksim validate --junit junit.xml", 0);
  EXPECT_EQ(report.at("runs").size(), 16U * 2 * 2 + 2);
  std::map<std::string, json> faulty;
  for (const json& run : report.at("runs")) {
    EXPECT_EQ(run.at("status"), "ok");
    EXPECT_EQ(run.at("real").at("hardware"), false);
    if (run.at("fixed") == true) {
      EXPECT_EQ(run.at("real").at("outcome"), "agrees") << run.at("name");
    } else {
      faulty[run.at("name").get<std::string>() + "/" + run.at("ranks").dump()] = run.at("real");
    }
  }
  for (const std::string ranks : {"/2", "/4"}) {
    for (const char* name : {"uneven_steps", "send_cycle", "crossed_groups", "root_only_result"}) {
      EXPECT_EQ(faulty[name + ranks].at("outcome"), "hang") << name;
    }
    EXPECT_EQ(faulty["empty_rank_raises" + ranks].at("outcome"), "crash");
    EXPECT_EQ(faulty["swapped_metrics" + ranks].at("outcome"), "wrong_result");
    EXPECT_THAT(faulty["mean_dtype" + ranks].at("message").get<std::string>(),
                HasSubstr("signal 6"));
  }
  EXPECT_THAT(faulty["send_recv_dtype/2"].at("message").get<std::string>(),
              HasSubstr("got [2.0806e-41]"));
  EXPECT_THAT(read("junit.xml"), HasSubstr(R"(tests="66" failures="0" errors="0" skipped="0")"));
}

TEST_F(OnGloo, GeneratedProgramsGiveWhatTheyGiveSimulated) {
  const int programs = test::quick_or_full(100, 1000);
  const json report = report_of(
      "'" RANKSIM_BARE_RUNNER "' validate --ranks 2-5 --random " + std::to_string(programs), 0);
  int agreeing = 0;
  for (const json& run : report.at("runs")) {
    if (run.at("name").get<std::string>().starts_with("programs") &&
        run.at("real").at("outcome") == "agrees")
      agreeing += 10;
  }
  EXPECT_EQ(agreeing, programs);
}

TEST_F(OnGloo, SplitsAnySourceAndPollingAgreeToo) {
  EXPECT_EQ(report_of("fickle run tour -n 5", 0).at("real").at("outcome"), "agrees");
}

TEST_F(OnGloo, ARealHangShowsEveryRanksLastCallAndLine) {
  const json report = report_of("ranksim run root_only_result --timeout 1", 1);
  const json& real = report.at("real");
  EXPECT_EQ(report.at("backend"), "gloo");
  EXPECT_EQ(real.at("outcome"), "hang");
  EXPECT_EQ(real.at("sides").at(0).at("call"), "barrier");
  for (const std::size_t side : {0U, 1U}) {
    for (const char* field : {"ranks", "stack"}) {
      EXPECT_EQ(real.at("sides").at(side).at(field),
                report.at("findings").at(0).at("sides").at(side).at(field));
    }
  }
}

TEST_F(OnGloo, ReplayRunsASavedCaseForReal) {
  shell("ranksim fuzz mean_of_means");
  EXPECT_EQ(report_of("ranksim replay .ranksim/*.json", 1).at("real").at("outcome"),
            "wrong_result");
  EXPECT_EQ(report_of("ranksim replay .ranksim/*.json --fixed", 0).at("real").at("outcome"),
            "agrees");
}

TEST_F(OnGloo, ValidateFailsWhereTheSimulatorSaidCleanAndSkipsByName) {
  write("script.json", R"({"format": "ranksim-case", "version": 1, "kind": "script"})");
  const Ended ended = shell("fickle validate script.json --backend gloo -n 2 --timeout 2");
  EXPECT_EQ(ended.exit_code, 1);
  EXPECT_THAT(ended.out, HasSubstr("wrong_result: rank 0 returned 1, and 0 in the simulator"));
  EXPECT_THAT(ended.out, HasSubstr("hang: rank 1 hung while shutting down"));
  EXPECT_THAT(ended.out, HasSubstr("skipped: raw Gloo has no reduce_scatter"));
  EXPECT_THAT(ended.out, HasSubstr("failed on gloo: 2 ok, 4 failed, 2 skipped"));
  EXPECT_EQ(report_of("fickle run scatters", 3).at("reason"), "raw Gloo has no reduce_scatter");
}

TEST_F(OnGloo, AKilledRankIsNamedAndNothingIsLeft) {
  const json report = report_of("fickle run killed", 1);
  EXPECT_EQ(report.at("real").at("outcome"), "crash");
  EXPECT_EQ(
      report.at("findings").at(0).at("message"),
      "on gloo, rank 1 was killed by signal 9 (Killed), as the kernel does when memory runs out");
  expect_nothing_left();
}

TEST_F(OnGloo, AStoppedRankIsNamedAndNothingIsLeft) {
  const json report = report_of("fickle run stopped --timeout 1", 1);
  EXPECT_EQ(report.at("real").at("outcome"), "hang");
  EXPECT_EQ(report.at("findings").at(0).at("message"), "on gloo, rank 1 reached no call for 1 s");
  expect_nothing_left();
}

TEST_F(OnGloo, RanksListenOnLoopbackAndEndWithAnInterruptedOrKilledParent) {
  for (const int signal : {2, 15, 9}) {
    // With job control on, a background job does not ignore Ctrl-C.
    const Ended ended = shell(R"sh(set -m; "$FICKLE" run stopped --backend gloo & parent=$!
      for try in $(seq 600); do [[ $(cat pids | wc -l) == 3 ]] && break; sleep 0.05; done
      for pid in $(cat pids); do readlink /proc/$pid/fd/* | sed -n 's/socket:\[\(.*\)\]/\1/p'; done |
        awk 'NR == FNR { ours[$1]; next } $10 in ours { print substr($2, 1, 8) }' - /proc/net/tcp /proc/net/tcp6 | sort -u
      kill -)sh" + std::to_string(signal) +
                              " $parent; wait $parent");
    EXPECT_EQ(ended.exit_code, 128 + signal);
    EXPECT_EQ(ended.out, "0100007F\n");
    expect_nothing_left();
  }
}

TEST_F(OnGloo, UnderMpirunEachProcessIsARank) {
  if (shell("mpirun --version | grep -q 'Open MPI'").exit_code != 0)
    GTEST_SKIP() << "Open MPI is not installed";
  const std::string mpirun =
      "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo -n 3 "
      "\"$RANKSIM\" ";
  const json report = report_of(mpirun + "run crossed_groups --fixed", 0);
  EXPECT_EQ(report.at("ranks"), 3);
  EXPECT_EQ(report.at("real").at("outcome"), "agrees");
  EXPECT_EQ(report_of(mpirun + "run send_cycle --timeout 2", 1).at("real").at("sides").size(), 3U);
  EXPECT_EQ(shell("find .ranksim -mindepth 1").out, "");
}

TEST_F(OnGloo, TorchrunsAndSlurmsVariablesServeAndOnlyRank0Speaks) {
  for (const std::string variables :
       {"RANK=$r WORLD_SIZE=3 LOCAL_RANK=$r LOCAL_WORLD_SIZE=3",
        "PMI_RANK=$r PMI_SIZE=3 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",  // MPICH in an allocation
        "SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=3 SLURM_LOCALID=$r SLURM_STEP_TASKS_PER_NODE=3"}) {
    const Ended ended = shell("for r in 2 1 0; do (" + variables +
                              " ranksim run mean_of_means --backend gloo --shards 2,1 | grep "
                              "'^real'; echo ${PIPESTATUS[0]} >&2) & done; wait");
    EXPECT_EQ(ended.err, "1\n1\n1\n");
    EXPECT_EQ(ended.out,
              "real gloo: wrong_result: wrong result on ranks 0-1: one rank with all the data "
              "gets 2.0\n");
  }
  const Ended alone = shell(
      "RANK=1 WORLD_SIZE=2 ranksim run mean_of_means --backend gloo --timeout 0.2 --json "
      "report.json");
  EXPECT_EQ(alone.exit_code, 3);
  EXPECT_THAT(alone.err, HasSubstr("--out must be a folder that all ranks share"));
  EXPECT_THAT(read("report.json"), HasSubstr(R"("verdict": "undecided")"));
}

TEST_F(OnGloo, AShellFromSrunIsNoLaunch) {
  const Ended ended = shell(
      "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 PMI_RANK=0 PMI_SIZE=4 SLURM_PTY_PORT=1 "
      "SLURM_TASK_PID=1 ranksim run mean_of_means --fixed --backend gloo --timeout 5");
  EXPECT_EQ(ended.exit_code, 0) << ended.out << ended.err;
}

TEST_F(OnGloo, UnderALauncherARankMayWaitForLongWhileOthersMakeCalls) {
  EXPECT_EQ(shell("for r in 0 1 2; do (RANK=$r WORLD_SIZE=3 fickle run busy_pair --backend gloo "
                  "--set rounds=30 --timeout 2 >&2; echo -n $?) & done; wait")
                .out,
            "000");
}

}  // namespace
}  // namespace ranksim
