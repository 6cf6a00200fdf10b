#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>
#include <stdexcept>

#include "ranksim/check.hpp"
#include "ranksim/gtest.hpp"
#include "sim/api/registry.hpp"
#include "tests/support/findings.hpp"
#include "tests/support/folder.hpp"

namespace ranksim {
namespace {

using api::find_scenario;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

const CheckOptions kUnsaved{.cases = 2000, .out = ""};

// Raises on several ranks when the rows of one satisfy `is_bad`.
template <class IsBad>
Scenario raises_if(const Values& values, IsBad is_bad) {
  const auto body = [=](Comm& comm, const Shard& shard) {
    std::vector<double> xs;
    for (const Batch& batch : shard) {
      for (const double x : batch.column<double>("x")) xs.push_back(x);
    }
    if (comm.size() > 1 && is_bad(xs)) throw Error("bad");
  };
  return Scenario("raises", body).column("x", values);
}

TEST(Check, ShrinksToThePlainestValuesThatStillFail) {
  const auto smallest = [](const Values& values, auto is_bad) {
    return check(raises_if(values, is_bad), kUnsaved).case_text;
  };
  const auto has = [](const std::string& rows) {
    return EndsWith("2 ranks; rank 0 has [" + rows + "], rank 1 has no batches");
  };
  const auto any = [](auto is_bad) {
    return [=](const auto& xs) { return std::any_of(xs.begin(), xs.end(), is_bad); };
  };
  EXPECT_THAT(smallest(integers(0, INT64_MAX), any([](double x) { return x >= 123456; })),
              has("123456"));
  EXPECT_THAT(smallest(floats(0, 10), any([](double x) { return x != std::floor(x); })),
              has("0.5"));
  EXPECT_THAT(smallest(floats(0, 1).with_nan(), any([](double x) { return std::isnan(x); })),
              has("nan"));
  EXPECT_THAT(smallest(integers(0, 99), [](const auto& xs) { return xs.size() >= 5; }),
              has("0, 0, 0, 0, 0"));
  EXPECT_THAT(smallest(integers(0, 99),
                       [](const auto& xs) { return xs.size() > 1 && xs[0] == xs[1] && xs[0] > 6; }),
              has("7, 7"));
  const Values odd = drawn(
      [](Choices& choices) { return choices.chance(0.5) ? 2 * choices.integer(0, 500) + 1 : 0; });
  EXPECT_THAT(smallest(odd, any([](double x) { return x > 10; })), has("11"));
}

TEST(Check, ShrinkingDoesNotSlipToAnotherFaultOrBelowTheRanksAsked) {
  const auto body = [](Comm&, const Shard& shard) {
    if (shard.rows() >= 3) throw std::runtime_error("too many");
    if (shard.size() == 1 && shard.rows() == 0) throw std::runtime_error("only an empty batch");
  };
  const Scenario two_faults = Scenario("two", body).column("x", bools()).result_on(ResultOn::none);
  std::set<std::vector<std::vector<std::size_t>>> minima;
  for (std::uint64_t seed = 0; seed < 10; ++seed)
    minima.insert(check(two_faults, {.ranks = {3, 6}, .seed = seed, .out = ""}).shards);
  EXPECT_TRUE(minima.contains({{3}, {}, {}}));
  for (const auto& shards : minima) EXPECT_EQ(shards.size(), 3U);
}

TEST(Check, ParametersAreDrawnUnlessTheyAreHeld) {
  const auto body = [](Comm& comm, const Shard& shard) {
    if (comm.rank() == 1 && shard.parameter<int>("k") > 40) throw Error("large");
    comm.barrier();
  };
  const Scenario scenario = Scenario("k", body).parameter("k", 1, integers(1, 100));
  EXPECT_THAT(check(scenario, kUnsaved).case_text, EndsWith("2 ranks; k=41"));
  EXPECT_THAT(check(scenario, {.cases = 200, .parameters = {{"k", 40}}, .out = ""}), IsClean());
}

TEST(Check, ACleanVerdictSaysWhatWasCoveredAndKeepsWarnings) {
  const auto body = [](Comm& comm, const Shard& shard) {
    auto batches = static_cast<int>(shard.size());
    comm.all_reduce(batches, Op::avg);
  };
  const Scenario floors = Scenario("floors", body).column("x", bools().as({kPyBool, kPyInt}));
  const Outcome outcome = check(floors, {.ranks = {2, 5}, .cases = 500, .out = ""});
  ASSERT_THAT(outcome, IsClean());
  EXPECT_THAT(to_text(outcome),
              ::testing::ContainsRegex(
                  "floors passed 500 cases on 2 to 5 ranks.*\n"
                  "covered: [1-9][0-9]% with an empty rank, [1-9][0-9]% with mixed types"));
  EXPECT_THAT(outcome, HasFinding(FindingKind::numeric_loss));
  EXPECT_EQ(check(floors, {.strict = true, .out = ""}).verdict, Verdict::finding);
}

TEST(Check, ASearchThatDiscardsNearlyEverythingIsUndecided) {
  const auto body = [](Comm&, const Shard& shard) {
    if (shard.rows() != 0) throw Error("always");
  };
  const Outcome outcome = check(Scenario("never", body).column("x", bools()), kUnsaved);
  EXPECT_EQ(outcome.verdict, Verdict::undecided);
  EXPECT_THAT(outcome.reason,
              ::testing::AllOf(HasSubstr("of 2000 cases were discarded"), HasSubstr("always")));
}

TEST(Check, AFailureThatDoesNotRepeatIsNondeterminism) {
  int runs = 0;
  const auto fails_once = [&](Comm&, const Shard&) {
    if (++runs == 30) throw Error("flaky");
  };
  const auto sends_a_counter = [&](Comm& comm, const Shard&) {
    int value = ++runs;
    comm.all_reduce(value);
    throw Error("always");
  };
  EXPECT_THAT(check(Scenario("once", fails_once).result_on(ResultOn::none), kUnsaved),
              HasFinding(FindingKind::nondeterminism));
  EXPECT_THAT(check(Scenario("counter", sends_a_counter).result_on(ResultOn::none), kUnsaved),
              HasFinding(FindingKind::nondeterminism));
}

class SavedCases : public test::FolderTest {};

TEST_F(SavedCases, EachFailureGoesToAFileAndComesBackTheSame) {
  for (const Scenario& each : api::registered_scenarios()) {
    const Outcome found = check(each, {.cases = 100, .rules = Rules::gloo, .out = folder});
    if (each.name() == "all_reduce_loop") continue;
    const Outcome again = replay(each, found.case_file);
    EXPECT_THAT(again, HasFinding(found.findings.at(0).kind));
    EXPECT_EQ(again.trace_hash, found.trace_hash);
    EXPECT_EQ(again.rules, Rules::gloo);
    EXPECT_THAT(again.notices, ::testing::IsEmpty());
    EXPECT_THAT(replay(each.fixed_twin(), found.case_file).notices,
                ElementsAre(EndsWith("is gone")));
  }
}

TEST_F(SavedCases, AreTriedFirstAndNeverReplaced) {
  const Scenario scenario = find_scenario("fp16_overflow");
  const std::string file = check(scenario, {.out = folder}).case_file;
  const Outcome next = check(scenario, {.cases = 1, .seed = 5, .out = folder});
  EXPECT_EQ(next.case_file, file);
  EXPECT_THAT(next.case_text, ::testing::StartsWith("saved case"));
  EXPECT_EQ(check(scenario.fixed_twin(), {.cases = 1, .out = folder}).coverage.value().saved_cases,
            1U);

  std::string edited = read(file);
  edited.replace(edited.find("39936.0"), 7, "1.0");
  write(file, edited);
  EXPECT_NE(check(scenario, {.out = folder}).case_file, file);
  EXPECT_EQ(read(file), edited);
}

TEST_F(SavedCases, AreFoundUnderAnyNameAndABrokenOneIsAnError) {
  const Scenario scenario = find_scenario("mean_of_means");
  const std::string file = check(scenario, {.out = folder}).case_file;
  std::filesystem::rename(file, folder / "regression.json");
  write("notes.json", "{");
  const Outcome outcome = check(scenario, {.out = folder});
  EXPECT_THAT(outcome.case_file, EndsWith("regression.json"));
  EXPECT_THAT(outcome.notices, ElementsAre(HasSubstr("notes.json: not valid JSON")));
  write(file, "{");
  EXPECT_THROW(static_cast<void>(check(scenario, {.out = folder})), InputError);
}

TEST_F(SavedCases, ReplaySaysWhenTheFindingHasChanged) {
  const std::string file = check(find_scenario("mean_of_means"), {.out = folder}).case_file;
  const auto hangs = [](Comm& comm, const Shard& shard) {
    if (!shard.empty()) comm.barrier();
  };
  EXPECT_THAT(replay(Scenario("mean_of_means", hangs).column("loss", floats(0, 1)), file).notices,
              ElementsAre("the finding has changed: it was wrong_result, and is now missing_rank"));
}

TEST_F(SavedCases, AFindingIsStillReportedWhenItCannotBeSaved) {
  write("a_file", "");
  const Outcome outcome = check(find_scenario("mean_dtype"), {.out = folder / "a_file"});
  EXPECT_THAT(outcome, HasFinding(FindingKind::dtype_mismatch));
  EXPECT_THAT(outcome.notices, ElementsAre(HasSubstr("the case is not saved")));
}

TEST(Check, AFailedAssertionIsNeverDiscardedWithItsCase) {
  const auto expects_small = [](Comm& /*comm*/, const Shard& shard) {
    EXPECT_LT(shard.rows(), 3U);
  };
  const Scenario scenario = Scenario("asserts", expects_small).column("x", bools());
  EXPECT_THAT(check(scenario, kUnsaved), HasFinding(FindingKind::rank_error));
  const Outcome alone = run(scenario, {.shards = "2,2"});
  ASSERT_THAT(alone, HasFinding(FindingKind::rank_error));
  EXPECT_THAT(alone.findings[0].notes, ElementsAre(HasSubstr("the one-rank run")));
}

TEST(Check, FindsTruncationInAWideRangeOfFloats) {
  const auto truncates = [](Comm& comm, const Shard& shard) {
    double sum = 0;
    for (const Batch& batch : shard) {
      for (const double x : batch.column<double>("x")) sum += x;
    }
    sum = std::trunc(sum);
    comm.all_reduce(sum);
    return sum;
  };
  EXPECT_THAT(check(Scenario("truncates", truncates).column("x", floats(0, 1000)), kUnsaved),
              HasFinding(FindingKind::wrong_result));
}

TEST(Check, CountsAsEmptyOnlyARankThatLacksRows) {
  std::uint64_t short_of_rows = 0;
  const auto counts = [&](Comm& comm, const Shard& shard) {
    if (comm.rank() == 3 && shard.rows() < 4) ++short_of_rows;
    comm.barrier();
  };
  const auto counted = [](const Scenario& scenario) {
    return check(scenario, {.ranks = 4, .cases = 200, .out = ""}).coverage.value().with_empty_rank;
  };
  const std::uint64_t empty = counted(Scenario("own", counts).column("x", bools()).shards_itself());
  EXPECT_EQ(empty, short_of_rows);
  EXPECT_EQ(counted(Scenario("no_data", counts)), 0U);
}

double sum_of(const Shard& shard) {
  double sum = 0;
  for (const Batch& batch : shard) {
    for (const double x : batch.column<double>("x")) sum += x;
  }
  return sum;
}

template <class Body>
Scenario on_rows(Body body) {
  return Scenario("metric", body).column("x", floats(1, 2));
}

double reduced(Comm& comm, double value) {
  comm.all_reduce(value);
  return value;
}

TEST(Check, ASearchThatComparedNothingIsUndecided) {
  const auto reason = [](const Scenario& scenario, RankRange ranks = {1, 8}) {
    return test::undecided_for(
        check(scenario, {.ranks = std::move(ranks), .cases = 100, .out = ""}));
  };
  const Scenario local = on_rows([](Comm&, const Shard& shard) { return sum_of(shard); });
  EXPECT_THAT(reason(local, 1), HasSubstr("more than one rank"));
  EXPECT_THAT(reason(local.result_on(ResultOn::none)), HasSubstr("no rank made a call"));
  EXPECT_THAT(reason(on_rows([](Comm&, const Shard&) {})), HasSubstr("no rank made a call"));
  EXPECT_THAT(reason(on_rows([](Comm& comm, const Shard& shard) {
                return std::sqrt(-reduced(comm, sum_of(shard)));  // a number only with no rows
              })),
              HasSubstr("all NaN"));
  EXPECT_THAT(reason(on_rows([](Comm& comm, const Shard& shard) {
                return reduced(comm, sum_of(shard) + comm.rng().uniform() / comm.size());
              })),
              HasSubstr("random draws"));
  EXPECT_EQ(reason(on_rows([](Comm& comm, const Shard&) { comm.barrier(); })), "");
}

TEST(Check, CodeThatTakesNoEmptyBatchIsSearchedWithoutThem) {
  const auto by_means = [](Comm& comm, const Shard& shard) {
    double sum = 0;
    for (const Batch& batch : shard) {
      const auto rows = static_cast<double>(batch.size());
      sum += sum_of(Shard(std::span(&batch, 1), {})) / rows * rows;
    }
    return reduced(comm, sum);
  };
  const Outcome outcome = check(on_rows(by_means), {.cases = 300, .out = ""});
  ASSERT_THAT(outcome, IsClean());
  EXPECT_THAT(outcome.notices, ElementsAre(HasSubstr("searched without them")));
  EXPECT_EQ(outcome.coverage.value().discarded, 0U);
}

TEST(Check, SomeCasesAreLargeEnoughToFillABuffer) {
  const auto keeps_4096 = [](Comm& comm, const Shard& shard) {
    const std::size_t room = comm.size() == 1 ? SIZE_MAX : 4096;
    return reduced(comm, static_cast<double>(std::min(shard.rows(), room)));
  };
  const Outcome outcome = check(on_rows(keeps_4096), {.out = ""});
  EXPECT_THAT(outcome.shards, ElementsAre(ElementsAre(4097), ::testing::IsEmpty()));
}

// Right only if all ranks' batches have equal sizes, step by step.
double mean_by_steps(Comm& comm, const Shard& shard) {
  double sum = 0;
  for (const Batch& batch : shard) {
    const double own = sum_of(Shard(std::span(&batch, 1), {}));
    const auto rows = static_cast<double>(batch.size());
    sum += reduced(comm, own / rows) * rows;
  }
  return sum;
}

TEST(Check, LayoutsKeepToWhatALoaderMakesAndAFindingSaysWhereElseItShows) {
  const auto under = [](Layouts layouts) {
    return check(on_rows(mean_by_steps), {.cases = 600, .out = "", .layouts = layouts});
  };
  EXPECT_THAT(under(Layouts::equal_batches), IsClean());
  const Outcome unequal = under(Layouts::equal_steps);
  EXPECT_THAT(unequal, HasFinding(FindingKind::wrong_result));
  EXPECT_THAT(unequal.shards, ElementsAre(ElementsAre(2), ElementsAre(1)));
  EXPECT_THAT(to_json(unequal),
              HasSubstr(R"("also_with": {"equal_steps":true,"equal_batches":false})"));
  EXPECT_THAT(to_text(check(find_scenario("uneven_steps"), kUnsaved)),
              HasSubstr("equal steps or equal batches did not show it"));
  EXPECT_TRUE(check(find_scenario("send_cycle"), kUnsaved).also_with.value().equal_batches);
  EXPECT_THROW(
      static_cast<void>(check(find_scenario("sampler_padding"), {.layouts = Layouts::equal_steps})),
      InputError);
}

TEST(Check, OnlyTheListedRankCountsAreTriedOrShrunkTo) {
  std::set<int> seen;
  const auto fails_from_five = [&](Comm& comm, const Shard&) {
    seen.insert(comm.size());
    if (comm.size() > 4) throw Error("many");
  };
  const Scenario scenario = Scenario("many", fails_from_five).result_on(ResultOn::none);
  EXPECT_EQ(check(scenario, {.ranks = {2, 8, 16}, .out = ""}).ranks, 8);
  EXPECT_THAT(seen, ::testing::IsSubsetOf({2, 8, 16}));
  EXPECT_EQ(check(scenario, {.ranks = RankRange::only({9, 3}), .out = ""}).ranks, 9);
}

TEST(Check, ASearchGoesOnPastAnAllowedFinding) {
  const auto two_faults = [](Comm& comm, const Shard& shard) {
    if (shard.rows() == 0 && comm.size() > 1) throw Error("no rows", test::at(7));
    return reduced(comm, sum_of(shard)) + (comm.size() == 3 ? 1 : 0);
  };
  const auto allowing = [&](std::vector<std::string> allow) {
    return check(on_rows(two_faults), {.cases = 300, .out = "", .allow = std::move(allow)});
  };
  EXPECT_THAT(allowing({"wrong_result", "rank_error@metric.cpp:8"}),
              HasFinding(FindingKind::rank_error));
  EXPECT_THAT(allowing({"rank_error@metric.cpp:7"}), HasFinding(FindingKind::wrong_result));
  const Outcome outcome = allowing({"rank_error", "wrong_result"});
  ASSERT_THAT(outcome, IsClean());
  EXPECT_THAT(outcome.notices, ElementsAre(EndsWith("no rows [rank_error] at metric.cpp:7"),
                                           HasSubstr("allowed: wrong result")));
  EXPECT_GT(outcome.coverage.value().allowed, 0U);
  EXPECT_THAT(test::undecided_for(check(find_scenario("send_cycle"),
                                        {.cases = 100, .out = "", .allow = {"deadlock"}})),
              HasSubstr("an allowed finding stopped"));
}

}  // namespace
}  // namespace ranksim
