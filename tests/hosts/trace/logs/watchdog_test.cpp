#include "tests/support/hangs.hpp"

namespace ranksim::test {
namespace {

struct Timeout {
  int rank = 0;
  int turn = 50;
  const char* call = "ALLREDUCE, NumelIn=8, NumelOut=8";
  const char* group = "0(default_pg)";
  int member = rank;
  const char* time = "309 04:11:52";

  operator std::string() const {
    const std::string prefix =
        fmt::format("[rank{}]:[E{}.107731402 ProcessGroupNCCL.cpp:616]", rank, time);
    return fmt::format(
        "{0} [Rank {1}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={2}, "
        "OpType={3}, Timeout(ms)=600000) ran for 6000{1:02} milliseconds before timing out.\n"
        "{0} [PG ID 1 PG GUID {4} Rank {1}]  failure detected by watchdog at work sequence id: {2} "
        "PG status: last enqueued work: {2}, last completed work: {5}\n",
        prefix, member, turn, call, group, turn - 1);
  }
};

constexpr const char* kGather = "_ALLGATHER_BASE, NumelIn=2, NumelOut=8";

TEST(WatchdogLog, ReadsTheSameHoweverItWasSavedOrPasted) {
  const std::string clean = log_of(
      {Timeout{1}, Timeout{2, 50, kGather}, "loss 0.5\n", Timeout{0}, Timeout{3}})["job.log"];
  const auto behind = [&](const char* prefix) {
    return prefix + replaced(clean, "\n", std::string("\n") + prefix);
  };
  std::vector<std::string> saved{
      replaced(clean, "\n", "\r\n"),
      replaced(clean, "\n", "\r"),
      replaced(clean, "\n", ""),
      "\xef\xbb\xbf" + clean,
      replaced(clean, " ", "\xc2\xa0"),
      replaced(clean, " ", "\n"),
      replaced(replaced(clean, "[", "\\["), "_", "\\_"),
      replaced(clean, "SeqNum", "\x1b[1;31mSeqNum\x1b[0m\x1b[K"),
      replaced(clean, "OpType", "^[[36mOpType\\u001b[0m"),
      replaced(clean, "[Rank", "[36m[Rank"),
      behind("12: "),
      behind("> "),
      behind("2026-03-09T04:11:52Z [node7] stderr F "),
      behind("\x1b[36m(Worker pid=71)\x1b[0m "),
      behind("[default3]:"),
      behind("Epoch 3:  50%|#####     | 5/10 [00:01<00:01, 5it/s]"),
      std::string(100, '\0') + clean,
      std::string(200000, 'x') + clean,
      clean + clean,
      R"({"log":")" + replaced(clean, "\n", "\\n\",\"stream\":\"stderr\"}\n{\"log\":\"")};
  std::string utf16 = "\xff\xfe";
  for (const char letter : clean) utf16 += {letter, '\0'};
  saved.push_back(utf16);
  for (const std::size_t width : {37U, 80U}) {
    std::string& wrapped = saved.emplace_back();
    for (std::size_t at = 0; at < clean.size(); at += width)
      wrapped += clean.substr(at, width) + "  \n";
  }
  const std::string report = to_json(diagnosed({{"job.log", clean}}));
  EXPECT_THAT(report, HasSubstr(R"("odd_ranks":"2")"));
  for (const std::string& text : saved)
    EXPECT_EQ(to_json(diagnosed({{"job.log", text}})), report) << text.substr(0, 300);
}

TEST(WatchdogLog, SaysHowToGetDumpsFromTheLibraryThatTimedOut) {
  const auto report_on = [](const char* error) {
    return to_text(diagnosed({{"job.log", fmt::format("[rank0]: RuntimeError: {}\n", error)}}));
  };
  EXPECT_THAT(report_on("Timed out waiting 5000ms for recv operation to complete"),
              HasSubstr("_dump_fr_trace()"));
  EXPECT_THAT(report_on("Operation timed out after 5000 ms"),
              HasSubstr("TORCH_NCCL_DUMP_ON_TIMEOUT=1"));
}

TEST(WatchdogLog, OfAnOldReleaseHasNoPrefixesAndNoSizes) {
  const auto line = [](int rank, const char* call) {
    const std::string message = fmt::format(
        "[Rank {}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType={}, "
        "Timeout(ms)=1800000) ran for 180000{} milliseconds before timing out.\n",
        rank, call, rank);
    return "[E ProcessGroupNCCL.cpp:821] " + message + "terminate called\n  what():  " + message;
  };
  EXPECT_EQ(answer_of(log_of({line(0, "ALLREDUCE"), line(1, "BROADCAST"), line(2, "ALLREDUCE")})),
            "order_mismatch 1");
}

TEST(WatchdogLog, TakesTheJobsSizeFromAGatherOrFromTheUser) {
  EXPECT_EQ(answer_of(log_of(
                {Timeout{0, 50, kGather}, Timeout{1, 50, kGather}, Timeout{2, 50, kGather}})),
            "missing_rank 3");
  const Files three = log_of({Timeout{0}, Timeout{1}, Timeout{2}});
  EXPECT_THAT(to_text(diagnosed(three)), HasSubstr("give --ranks"));
  EXPECT_EQ(answer_of(three, {{"ranks", "4"}}), "missing_rank 3");
  EXPECT_EQ(answer_of(three, {{"ranks", "8"}}), "undecided");
  EXPECT_THROW(answer_of(three, {{"ranks", "2"}}), InputError);
}

TEST(WatchdogLog, BlamesNoRankThatIsGarbledOrFoldedAway) {
  const std::string garbled = replaced(Timeout{0}, "NumelIn", "Numloss 0.5 elIn");
  EXPECT_EQ(answer_of(log_of({garbled, Timeout{1}, Timeout{2}})), "undecided");
  EXPECT_EQ(answer_of(log_of(
                {Timeout{1}, replaced(Timeout{2}, "out.", "out. [repeated 2x across cluster]")})),
            "undecided");
}

TEST(WatchdogLog, ComparesOnlyCallsOfOneGroup) {
  const char* const other = "ALLREDUCE, NumelIn=9, NumelOut=9";
  const char* const usual = Timeout{}.call;
  EXPECT_EQ(answer_of(log_of({Timeout{0, 50, usual, "1", 0}, Timeout{1, 50, usual, "1", 1},
                              Timeout{2, 50, other, "2", 0}, Timeout{3, 50, other, "2", 1}})),
            "undecided");
  EXPECT_EQ(
      digest(diagnosed(log_of({Timeout{0, 50, usual, "1", 0}, Timeout{2, 50, other, "1", 1}}))),
      "count_mismatch 0 2");
  // Member 1 lies between ranks 1 and 5.
  EXPECT_EQ(answer_of(log_of({Timeout{1, 50, usual, "2", 0}, Timeout{5, 50, usual, "2", 2},
                              Timeout{0, 9, usual, "1", 0}, Timeout{2, 9, usual, "1", 1},
                              Timeout{4, 9, usual, "1", 2}})),
            "missing_rank 3");
}

TEST(WatchdogLog, HearsARankThatWasOnlyToldToDump) {
  const auto told = [](int enqueued) {
    return fmt::format(
        "[rank1]:[E309 04:11:53.1 ProcessGroupNCCL.cpp:1] [PG ID 0 PG GUID 0(default_pg) Rank 1] "
        "Received a dump signal due to a collective timeout from  rank 0 and we will try our best "
        "to dump the debug info. Last enqueued NCCL work: {}, last completed NCCL work: 49.This "
        "is\n",
        enqueued);
  };
  EXPECT_EQ(answer_of(log_of({Timeout{0}, told(49)})), "missing_rank 1");
  EXPECT_EQ(answer_of(log_of({Timeout{0}, told(50)})), "undecided");
  EXPECT_EQ(answer_of(log_of({Timeout{0}, told(49), Timeout{.rank = 1, .time = "309 04:25:00"}})),
            "missing_rank 1");
}

TEST(WatchdogLog, GivesThePrintedStackAndWhatASilentRankDiedOf) {
  const Outcome outcome = diagnosed(log_of(
      {"[rank0]: torch.OutOfMemoryError: CUDA out of memory.\n", Timeout{1},
       "[rank1]:[E309 04:11:52.2 ProcessGroupNCCL.cpp:1] Stack trace of the failed collective: "
       "\n#0 barrier from /v/site-packages/torch/distributed/distributed_c10d.py:9\n#1 save from "
       "/job/train.py:31\n\n",
       Timeout{2}}));
  EXPECT_EQ(answer_of(outcome), "missing_rank 0");
  EXPECT_THAT(to_text(outcome), HasSubstr("/job/train.py:31 in save"));
  EXPECT_THAT(to_text(outcome),
              HasSubstr("Rank 0 ended with: torch.OutOfMemoryError: CUDA out of memory."));
}

TEST(Attempts, AreToldApartByTimesByALauncherOrByRepeatsAlone) {
  const auto attempts = [](const char* first_time, const char* second_time, const char* between,
                           int second_turn) {
    std::vector<std::string> lines;
    for (const int rank : {0, 1, 2}) lines.push_back(Timeout{.rank = rank, .time = first_time});
    lines.emplace_back(between);
    for (const int rank : {3, 0, 2})
      lines.push_back(Timeout{.rank = rank, .turn = second_turn, .time = second_time});
    return diagnosed(log_of(lines));
  };
  const char* const now = Timeout{}.time;
  for (const Outcome& outcome :
       {attempts(now, "309 04:31:00", "", 50), attempts("1231 23:55:00", "101 00:20:00", "", 50),
        attempts(now, now, "failed (exitcode: -6) local_rank: 0\n", 50),
        attempts(now, now, "", 60)}) {
    EXPECT_EQ(answer_of(outcome), "missing_rank 1") << outcome;
    EXPECT_THAT(to_text(outcome), HasSubstr("the logs hold 2 attempts"));
  }
}

TEST(Attempts, AreNotCutAtMidnightOrBetweenTimeZones) {
  for (const char* time : {"501 00:00:01", "501 09:00:00"}) {
    EXPECT_EQ(
        answer_of(log_of({Timeout{.rank = 2, .time = "430 23:59:59"},
                          Timeout{.rank = 0, .time = time}, Timeout{.rank = 1, .time = time}})),
        "undecided");
  }
}

TEST(Evidence, OfALogDecidesWhereTheDumpsDoNot) {
  Files files = log_of({Timeout{0}, Timeout{1}, Timeout{2, 50, kGather}, Timeout{3}});
  files["trace_0"] = pickled(Recorders(4).dump(0));
  EXPECT_EQ(answer_of(files), "order_mismatch 2");
}

TEST(Evidence, OfALogSparesARankThatOnlyLacksItsDump) {
  Recorders job(3);
  job.hang_all();
  job.call_on_all();
  Files files = job.files();
  files.erase("trace_2");
  files["job.log"] = Timeout{2, 1};
  EXPECT_THAT(undecided_for(diagnosed(files)), HasSubstr("rank 2 has timed out by the log"));
}

}  // namespace
}  // namespace ranksim::test
