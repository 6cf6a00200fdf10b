#include <cmath>
#include <optional>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

Numbers rows_of(const Shard& shard) {
  Numbers rows;
  for (const Batch& batch : shard) {
    for (const double row : batch.column<double>("x")) rows.push_back(row);
  }
  return rows;
}

double local_sum(const Shard& shard) {
  double sum = 0;
  for (const double row : rows_of(shard)) sum += row;
  return sum;
}

double summed(Comm& comm, double value) {
  comm.all_reduce(value, Op::sum, at(1));
  return value;
}

// Three ranks hold {1}, {2} | {4, 8} | {16}.
Scenario metric(double (*body)(Comm&, const Shard&)) {
  return Scenario("metric", body)
      .column("x", floats(0, 16))
      .example("1+1,2,1", {{"x", {1.0, 2.0, 4.0, 8.0, 16.0}}});
}

TEST(Evaluate, EveryRankThatShouldHoldTheResultIsCompared) {
  const Scenario on_root = metric([](Comm& comm, const Shard& shard) {
    double sum = local_sum(shard);
    comm.reduce(sum, 0, Op::sum, at(1));
    return sum;
  });
  const Outcome outcome = run(on_root);
  ASSERT_EQ(digest(outcome), "wrong_result 0@1 1@1 2@1");
  EXPECT_THAT(first_message(outcome),
              HasSubstr("on ranks 1-2: one rank with all the data gets 31"));
  EXPECT_EQ(outcome.findings[0].sides[1].note, "returned 12.0");
  EXPECT_THAT(run(on_root.result_on(ResultOn::root)), IsClean());
}

TEST(Evaluate, AnUnreducedResultIsWrongUnlessNobodyHoldsOne) {
  const Scenario local = metric([](Comm&, const Shard& shard) { return local_sum(shard); });
  EXPECT_EQ(digest(run(local.result_on(ResultOn::root))), "wrong_result 0");
  EXPECT_THAT(run(local.result_on(ResultOn::none)), IsClean());
}

TEST(Evaluate, ARankThatReturnsNothingIsWrong) {
  const Outcome outcome = run(Scenario("root_only", [](Comm& comm, const Shard&) {
    return comm.rank() == 0 ? std::optional(1) : std::nullopt;
  }));
  ASSERT_EQ(digest(outcome), "wrong_result 0 1-3");
  EXPECT_EQ(outcome.findings[0].sides[1].note, "returned nothing");
}

TEST(Evaluate, ACaseThatAlsoFailsOnOneRankIsUndecided) {
  const Scenario picky = metric([](Comm& comm, const Shard& shard) {
    if (shard.rows() == 0) throw Error("no rows", at(2));
    return summed(comm, local_sum(shard));
  });
  EXPECT_EQ(digest(run(picky, {.shards = "1,0"})), "rank_error 1@2");
  const Outcome outcome = run(picky, {.shards = ",0"});
  EXPECT_EQ(outcome.verdict, Verdict::undecided);
  EXPECT_EQ(digest(outcome), "");
  EXPECT_THAT(outcome.reason, HasSubstr("no rows (metric.cpp:2)"));
}

TEST(Evaluate, NanIsRightOnlyWhereOneRankGetsItToo) {
  const Scenario mean_of_means = metric([](Comm& comm, const Shard& shard) {
    return summed(comm, local_sum(shard) / static_cast<double>(shard.rows())) / comm.size();
  });
  EXPECT_THAT(run(mean_of_means, {.shards = ",0"}), IsClean());
  EXPECT_EQ(digest(run(mean_of_means, {.shards = "1,0"})), "wrong_result 0-1@1");
}

TEST(Evaluate, TheToleranceIsTightUnlessDeclared) {
  const Scenario drifting = metric([](Comm& comm, const Shard& shard) {
    return summed(comm, local_sum(shard)) + 0.001 * (comm.size() - 1);
  });
  EXPECT_EQ(digest(run(drifting)), "wrong_result 0-2@1");
  EXPECT_EQ(digest(run(drifting.tolerance(1e-4))), "");
  EXPECT_EQ(digest(run(drifting.tolerance(0, 0.003))), "");
  EXPECT_EQ(digest(run(drifting.tolerance(0, 0.001))), "wrong_result 0-2@1");
}

TEST(Evaluate, TheDefaultToleranceFollowsTheNarrowestReducedFloat) {
  const Scenario narrow = metric([](Comm& comm, const Shard& shard) -> double {
    BFloat16 sum(local_sum(shard) / 7);
    comm.all_reduce(sum);
    return sum;
  });
  const Outcome outcome = run(narrow, {.ranks = 9});
  EXPECT_NE(returned(outcome)[0][0], static_cast<double>(BFloat16(93.0 / 7)));
}

TEST(Evaluate, AResultThatDependsOnTheOrderOfBatchesIsUndecided) {
  const Scenario last_seen = metric([](Comm& comm, const Shard& shard) {
    double last = rows_of(shard).back();
    comm.broadcast(last, 0);
    return last;
  });
  EXPECT_THAT(undecided_for(run(last_seen)), HasSubstr("depends on the order of the batches"));
}

TEST(Evaluate, ARandomMetricIsUndecidedUnlessItIsClearlyBiased) {
  const Scenario noisy =
      metric([](Comm& comm, const Shard& shard) {
        double sum = 0;
        for (const double row : rows_of(shard)) sum += row + comm.rng().uniform();
        return summed(comm, sum) * (shard.parameter<bool>("biased") ? comm.size() : 1);
      }).parameter("biased", false);
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_THAT(undecided_for(run(noisy, {.seed = seed})), HasSubstr("depends on random draws"));
    EXPECT_EQ(digest(run(noisy, {.parameters = {{"biased", true}}, .seed = seed})),
              "wrong_result 0-2@1");
  }
}

TEST(Evaluate, CodeThatShardsItselfGetsAllRowsAndIsCaughtDroppingSome) {
  const Scenario drops_last = metric([](Comm& comm, const Shard& shard) {
                                const Numbers rows = shard[0].column<double>("x");
                                const std::size_t each =
                                    rows.size() / static_cast<std::size_t>(comm.size());
                                double sum = 0;
                                for (std::size_t i = 0; i < each; ++i)
                                  sum += rows[each * static_cast<std::size_t>(comm.rank()) + i];
                                return summed(comm, sum);
                              }).shards_itself();
  EXPECT_THAT(returned(run(drops_last, {.shards = "1+3,"})), Each(ElementsAre(15)));
  EXPECT_THAT(returned(run(drops_last, {.shards = ","})), Each(ElementsAre(0)));
  EXPECT_EQ(digest(run(drops_last)), "wrong_result 0-2@1");
}

TEST(Evaluate, AResultThatIsAnyOneBatchsOwnIsNeitherBlamedNorCleared) {
  const auto last_on_root = [](Comm& comm, const Shard& shard) {
    double last = shard[shard.size() - 1].column<double>("x").back();
    comm.broadcast(last, 0);
    return last;
  };
  Column x("x", {1.0, 100.0});
  x.numbers.resize(24, 1.0);
  const Scenario scenario =
      Scenario("last", last_on_root).column("x", floats(0, 100)).example("1+1", {x});
  for (int ranks = 2; ranks <= 12; ++ranks)
    EXPECT_THAT(undecided_for(run(scenario, {.ranks = ranks})), HasSubstr("depends on the order"));
}

TEST(Evaluate, AnExactReductionOfANarrowTypeLoosensNoTolerance) {
  const auto body = [](Comm& comm, const Shard&) {
    BFloat16 flag(1);
    comm.all_reduce(flag, Op::max);
    return comm.size() == 1 ? 100.0 : 102.0;
  };
  EXPECT_THAT(run(Scenario("off", body), {.ranks = 4}), HasFinding(FindingKind::wrong_result));
}

Scenario on_floats(double low, double high, const detail::ScenarioBody& body) {
  return Scenario("metric", body).column("x", floats(low, high));
}

TEST(Evaluate, RowsInAnotherOrderAreRightAndOtherRowsAreNot) {
  const auto gathered = [](bool repeats_first) {
    return on_floats(0, 100, [=](Comm& comm, const Shard& shard) {
      Numbers mine;
      for (const Batch& batch : shard) {
        for (const double x : batch.column<double>("x")) mine.push_back(x);
      }
      Numbers all(mine.size() * static_cast<std::size_t>(comm.size()));
      comm.all_gather(mine, all);
      for (std::size_t i = 0; repeats_first && i < all.size(); ++i) all[i] = all[i % mine.size()];
      if (comm.size() > 1) std::reverse(all.begin(), all.end());
      return Result(all);
    });
  };
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_THAT(run(gathered(false), {.shards = "2,2,2,2", .seed = seed}), IsClean());
    EXPECT_THAT(run(gathered(true), {.shards = "2,2,2,2", .seed = seed}),
                HasFinding(FindingKind::wrong_result));
  }
}

TEST(Evaluate, RoundingThatCancellationMagnifiesIsNoFinding) {
  const Scenario variance = on_floats(100, 101, [](Comm& comm, const Shard& shard) {
    std::array<float, 3> sums{};
    for (const Batch& batch : shard) {
      for (const float x : batch.column<float>("x"))
        sums = {sums[0] + 1, sums[1] + x, sums[2] + x * x};
    }
    comm.all_reduce(sums);
    return Result(sums[2] / sums[0] - sums[1] / sums[0] * (sums[1] / sums[0]));
  });
  EXPECT_THAT(check(variance, {.cases = 2000, .out = ""}), IsClean());
  EXPECT_THAT(run(variance, {.shards = "5000,5000"}), IsClean());
}

TEST(Evaluate, ANarrowSumLoosensOnlyWhatDependsOnIt) {
  const auto body = [](Comm& comm, const Shard&) {
    BFloat16 unrelated(0.3);
    comm.all_reduce(unrelated);
    return comm.size() == 1 ? 100.0 : 101.0;
  };
  EXPECT_THAT(run(Scenario("off", body), {.ranks = 8}), HasFinding(FindingKind::wrong_result));
}

TEST(Evaluate, ARandomMetricThatIsNeverReducedIsFound) {
  const Scenario local = on_floats(0, 10, [](Comm& comm, const Shard& shard) {
    double sum = 0;
    for (const Batch& batch : shard) {
      for (const double x : batch.column<double>("x")) sum += x + comm.rng().uniform();
    }
    return Result(sum / static_cast<double>(std::max<std::size_t>(shard.rows(), 1)));
  });
  EXPECT_THAT(run(local, {.shards = "50,50,50"}), HasFinding(FindingKind::wrong_result));
}

TEST(Evaluate, CodeThatNeedsAPeerKeepsItsOwnFinding) {
  const auto ring = [](Comm& comm, const Shard&) { comm.send(1, (comm.rank() + 1) % comm.size()); };
  EXPECT_THAT(run(Scenario("ring", ring)), HasFinding(FindingKind::deadlock));
}

TEST(Evaluate, TheToleranceShrinksWithSmallData) {
  const Scenario halved = metric(
      [](Comm& comm, const Shard& shard) { return summed(comm, local_sum(shard)) / comm.size(); });
  EXPECT_THAT(run(halved.example("1,", {{"x", {9e-9}}})), HasFinding(FindingKind::wrong_result));
}

TEST(Evaluate, AResultThatIsNanOrEmptyOnOneRankTooIsUndecided) {
  const auto logarithm = [](Comm& comm, const Shard& shard) {
    return std::log(-summed(comm, local_sum(shard)));
  };
  EXPECT_THAT(undecided_for(run(metric(logarithm))), HasSubstr("all NaN"));
  const auto forgets = [](Comm& comm, const Shard&) {
    comm.barrier();
    return Numbers();
  };
  EXPECT_THAT(undecided_for(run(Scenario("forgets", forgets))), HasSubstr("the result is empty"));
}

// A batch's mean, weighted by its number of rows above 4.
double masked_mean(Comm& comm, const Shard& shard) {
  double sum = 0;
  double kept = 0;
  for (const Batch& batch : shard) {
    double own = 0;
    double count = 0;
    for (const double x : batch.column<double>("x")) {
      own += x > 4 ? x : 0;
      count += x > 4 ? 1 : 0;
    }
    sum += own / count * count;
    kept += count;
  }
  return summed(comm, sum) / summed(comm, kept);
}

TEST(Evaluate, ANanThatTheSameRowsInOneBatchDoNotGiveIsAFinding) {
  const Outcome outcome = run(metric(masked_mean), {.shards = "1,4"});
  ASSERT_EQ(digest(outcome), "wrong_result 0-1@1");
  EXPECT_THAT(first_message(outcome), HasSubstr("all the data in one batch gets 12.0"));
  EXPECT_THAT(outcome.findings[0].notes[0], HasSubstr("rank 0's batch of row 0,"));
  EXPECT_THAT(run(metric(masked_mean), {.shards = "4,1"}), IsClean());
  EXPECT_THAT(undecided_for(run(metric(masked_mean), {.shards = "1,1"})), HasSubstr("all NaN"));
  EXPECT_THAT(undecided_for(run(metric(masked_mean), {.shards = "5,0"})),
              HasSubstr("an empty batch"));
}

TEST(Evaluate, AnExceptionThatTheSameRowsInOneBatchDoNotGiveIsAFinding) {
  const Scenario picky = metric([](Comm& comm, const Shard& shard) {
    for (const Batch& batch : shard) {
      if (batch.size() < 2) throw Error("too few", at(2));
    }
    return summed(comm, local_sum(shard));
  });
  const Outcome outcome = run(picky, {.shards = "2,1"});
  ASSERT_EQ(digest(outcome), "rank_error 1@2");
  EXPECT_THAT(outcome.findings[0].notes, ElementsAre(HasSubstr("rank 1's batch of row 2 alone")));
  EXPECT_THAT(undecided_for(run(picky, {.shards = "1,"})), HasSubstr("also fails on one rank"));
  EXPECT_THAT(undecided_for(run(picky, {.shards = "2,0"})), HasSubstr("not take an empty batch"));
}

}  // namespace
}  // namespace ranksim::test
