// The bundled scenarios: what each faulty twin reports, and that each fixed twin is clean.

#include <fstream>
#include <map>

#include "ranksim/gtest.hpp"
#include "sim/api/registry.hpp"
#include "sim/model/rank_text.hpp"
#include "tests/support/depth.hpp"

namespace ranksim {
namespace {

using Kind = FindingKind;
using api::find_scenario;

struct ExpectedSide {
  const char* ranks;
  const char* code;  // on the line that the report gives
};

struct Expected {
  const char* name;
  Kind kind;
  std::vector<ExpectedSide> sides;
};

const std::vector<Expected> kFaults{
    {"mean_dtype",
     Kind::dtype_mismatch,
     {{"0,2", "all_reduce(packed)"}, {"1", "all_reduce(packed)"}}},
    {"empty_rank_sum",
     Kind::dtype_mismatch,
     {{"0,2", "all_reduce(total)"}, {"1", "all_reduce(total)"}}},
    {"empty_rank_raises", Kind::rank_error, {{"1", "throw Error"}}},
    {"empty_rank_shape",
     Kind::count_mismatch,
     {{"0,2", "all_reduce(counts)"}, {"1", "all_reduce(counts)"}}},
    {"send_recv_dtype", Kind::dtype_mismatch, {{"0", "comm.recv("}, {"1", "comm.send("}}},
    {"rng_desync",
     Kind::rng_desync,
     {{"0,2", "check_rng_sync("}, {"1", "check_rng_sync("}, {"3", "check_rng_sync("}}},
    {"root_only_result", Kind::missing_rank, {{"0", "comm.barrier("}, {"1-2", "comm.reduce("}}},
    {"uneven_steps",
     Kind::missing_rank,
     {{"0", "all_reduce(step_loss)"}, {"1-2", "all_reduce(step_loss)"}}},
    {"swapped_metrics",
     Kind::order_mismatch,
     {{"0", "all_reduce(total"}, {"1", "all_reduce(total"}}},
    {"send_cycle", Kind::deadlock, {{"0", "comm.send("}, {"1", "comm.send("}, {"2", "comm.send("}}},
    {"crossed_groups", Kind::deadlock, {{"0", ".all_reduce("}, {"1", ".all_reduce("}}},
    {"async_reuse", Kind::buffer_race, {{"0-2", "loss.scale("}}},
    {"mean_of_means", Kind::wrong_result, {{"0-1", "all_reduce(mean"}}},
    {"sampler_padding", Kind::wrong_result, {{"0-2", "all_reduce(totals)"}}},
    {"fp16_overflow", Kind::wrong_result, {{"0-1", "all_reduce(by_step)"}}},
};

std::string source_at(const Frame& frame) {
  std::ifstream file(RANKSIM_SOURCE_DIR "/" + frame.file);
  std::string line;
  for (int number = 0; number < frame.line; ++number) std::getline(file, line);
  return line;
}

TEST(Twins, EachFaultyOneGivesItsFindingWithItsRanksAndLinesUnderAnySeed) {
  for (const Expected& expected : kFaults) {
    for (std::uint64_t seed = 0; seed < 10; ++seed) {
      const Outcome outcome = run(find_scenario(expected.name), {.seed = seed});
      ASSERT_THAT(outcome, HasFinding(expected.kind));
      const std::vector<Side>& sides = outcome.findings[0].sides;
      ASSERT_EQ(sides.size(), expected.sides.size()) << outcome;
      for (std::size_t i = 0; i < sides.size(); ++i) {
        EXPECT_EQ(model::format_ranks(sides[i].ranks), expected.sides[i].ranks) << outcome;
        EXPECT_THAT(source_at(sides[i].stack.at(0)), ::testing::HasSubstr(expected.sides[i].code))
            << outcome;
      }
    }
  }
}

TEST(Twins, EachFaultHidesOnOneRankAndShowsAtOtherSizesAndUnderGloo) {
  for (const Expected& expected : kFaults) {
    const Scenario faulty = find_scenario(expected.name);
    EXPECT_THAT(run(faulty, {.ranks = 1}), IsClean());
    EXPECT_THAT(run(faulty, {.rules = Rules::gloo}), HasFinding(expected.kind));
    for (const int ranks : {2, 3, 8, 64})
      EXPECT_THAT(run(faulty, {.ranks = ranks}), HasFinding(expected.kind));
  }
}

TEST(Twins, EachFixedOneIsCleanWithNoWarning) {
  const std::vector<Scenario> all = api::registered_scenarios();
  EXPECT_EQ(all.size(), kFaults.size() + 1);  // and all_reduce_loop
  for (const Scenario& each : all) {
    for (const int ranks : {1, 2, 3, 8, 64}) {
      for (std::uint64_t seed = 0; seed < 50; ++seed) {
        const Rules rules = seed % 2 == 0 ? Rules::nccl : Rules::gloo;
        ASSERT_THAT(
            run(each.fixed_twin(), {.ranks = ranks, .seed = seed, .rules = rules, .strict = true}),
            IsClean());
      }
    }
  }
}

const std::map<std::string, std::string> kSmallest{
    {"async_reuse", "ranks 0-1 have no batches"},
    {"crossed_groups", "rank 0 has [1], rank 1 has no batches"},
    {"empty_rank_raises", "rank 0 has [False], rank 1 has no batches"},
    {"empty_rank_shape", "rank 0 has an empty batch, rank 1 has no batches"},
    {"empty_rank_sum", "rank 0 has [0.0], rank 1 has no batches"},
    {"fp16_overflow", "rank 0 has [25600.0], rank 1 has [39936.0]"},
    {"mean_dtype", "rank 0 has [np.bool_ False], rank 1 has no batches"},
    {"mean_of_means", "rank 0 has [1.0], rank 1 has no batches"},
    {"rng_desync", "rank 0 has an empty batch, rank 1 has no batches"},
    {"root_only_result", "rank 0 has [1.0], rank 1 has no batches"},
    {"sampler_padding", "the dataset is [0.0, 0.0, 1.0]"},
    {"send_cycle", "ranks 0-1 have no batches"},
    {"send_recv_dtype", "rank 0 has no batches, rank 1 has [torch.float16 0.0]"},
    {"swapped_metrics", R"(rank 0 has [metric: "reward"; value: 0.0], rank 1 has no batches)"},
    {"uneven_steps", "rank 0 has an empty batch, rank 1 has no batches"},
};

#ifdef NDEBUG
constexpr std::uint64_t kSearchSeeds = 20;
const std::uint64_t kCasesSurvived = test::quick_or_full(20000U, 100000U);
#else  // sanitizers and debug builds are many times slower
constexpr std::uint64_t kSearchSeeds = 2;
constexpr std::uint64_t kCasesSurvived = 2000;
#endif

TEST(Twins, ASearchFindsEachFaultAndItsExactMinimumUnderAnySeed) {
  for (const Expected& expected : kFaults) {
    for (std::uint64_t seed = 0; seed < kSearchSeeds; ++seed) {
      const Outcome outcome =
          check(find_scenario(expected.name).example(""), {.cases = 1000, .seed = seed, .out = ""});
      ASSERT_THAT(outcome, HasFinding(expected.kind));
      EXPECT_THAT(outcome.case_text,
                  ::testing::EndsWith("): 2 ranks; " + kSmallest.at(expected.name)));
    }
  }
}

TEST(Twins, EachFixedOneSurvivesALongSearch) {
  for (const Scenario& each : api::registered_scenarios()) {
    EXPECT_THAT(check(each.fixed_twin(), {.cases = kCasesSurvived, .strict = true, .out = ""}),
                IsClean());
  }
}

TEST(Twins, TheOverflowIsExplainedByAWarning) {
  const Outcome outcome = run(find_scenario("fp16_overflow"));
  ASSERT_EQ(outcome.findings.size(), 2U);
  EXPECT_EQ(outcome.findings[1].kind, Kind::numeric_loss);
  EXPECT_EQ(outcome.findings[1].severity, Severity::warning);
}

TEST(Twins, TheWrongDtypeShowsItsGarbage) {
  // 0.75 is 0x3a00 in float16, and 0x00003a00 is a subnormal float32.
  EXPECT_EQ(run(find_scenario("send_recv_dtype")).findings.at(0).notes.at(0),
            "Rank 1 sends [0.75], which rank 0 would read as [2.0806e-41].");
}

}  // namespace
}  // namespace ranksim
