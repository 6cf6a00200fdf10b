#include <numeric>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

using ::testing::Not;

Numbers own_rows(const Shard& shard) {
  Numbers rows;
  for (const Batch& batch : shard) {
    for (const double row : batch.column<double>("x")) rows.push_back(row);
  }
  return rows;
}

double total_of(const Numbers& rows) { return std::accumulate(rows.begin(), rows.end(), 0.0); }

double all_reduced(Comm& comm, double value, Op op = Op::sum) {
  comm.all_reduce(value, op);
  return value;
}

// All the notes on a wrong result, for rows of which no two sets have one sum.
template <class Body>
std::string advice_on(Body body, const std::string& shards, bool shards_itself = false) {
  const Scenario scenario = Scenario("metric", body)
                                .column("x", floats(0, 1000))
                                .example(shards, {{"x", {1.0, 3.0, 9.0, 27.0, 81.0, 243.0}}});
  const Outcome outcome = run(shards_itself ? scenario.shards_itself() : scenario);
  EXPECT_THAT(outcome, HasFinding(FindingKind::wrong_result));
  return std::accumulate(outcome.findings.at(0).notes.begin(), outcome.findings.at(0).notes.end(),
                         std::string());
}

// A rank's share of the dataset, from a sampler that pads it, or else drops its tail.
auto sampled_total(bool pads) {
  return [pads](Comm& comm, const Shard& dataset) {
    const Numbers rows = own_rows(dataset);
    const auto ranks = static_cast<std::size_t>(comm.size());
    const std::size_t taken = (rows.size() + (pads ? ranks - 1 : 0)) / ranks * ranks;
    double total = 0;
    for (auto row = static_cast<std::size_t>(comm.rank()); row < taken; row += ranks)
      total += rows[row % rows.size()];
    return all_reduced(comm, total);
  };
}

TEST(Advice, NamesTheRowsThatWereCountedTwiceOrNotAtAll) {
  EXPECT_THAT(advice_on(sampled_total(true), "4,,", true),
              HasSubstr("rows 0 and 1 counted twice. A sampler pads"));
  EXPECT_THAT(advice_on(sampled_total(false), "5,,", true), HasSubstr("rows 3 and 4 not counted"));
  const auto loses_last = [](Comm& comm, const Shard& shard) {
    Numbers rows = own_rows(shard);
    if (comm.rank() == 1) rows.pop_back();
    return all_reduced(comm, total_of(rows));
  };
  EXPECT_THAT(advice_on(loses_last, "2,2,2"), HasSubstr("row 3 not counted"));
}

TEST(Advice, NamesAPermutation) {
  const auto by_rank = [](Comm& comm, const Shard& dataset) {
    const Numbers rows = own_rows(dataset);
    Numbers own;
    for (auto row = static_cast<std::size_t>(comm.rank()); row < rows.size();
         row += static_cast<std::size_t>(comm.size()))
      own.push_back(rows[row]);
    Numbers all(rows.size());
    comm.all_gather(own, all);
    return all;
  };
  EXPECT_THAT(advice_on(by_rank, "4,", true),
              HasSubstr("another order: [1] holds what belongs at [2]"));
}

TEST(Advice, NamesHowTheRanksOwnResultsWereCombined) {
  const auto mean = [](const Shard& shard) {
    return total_of(own_rows(shard)) / static_cast<double>(shard.rows());
  };
  EXPECT_THAT(advice_on([&](Comm&, const Shard& shard) { return mean(shard); }, "1,2"),
              HasSubstr("Each rank returns what its own rows give"));
  EXPECT_THAT(advice_on([&](Comm& comm,
                            const Shard& shard) { return all_reduced(comm, mean(shard), Op::avg); },
                        "1,2"),
              HasSubstr("the mean of the ranks' own results"));
  EXPECT_THAT(
      advice_on([&](Comm& comm, const Shard& shard) { return all_reduced(comm, mean(shard)); },
                "1,2"),
      HasSubstr("the sum of the ranks' own results"));
  EXPECT_THAT(advice_on([&](Comm& comm,
                            const Shard& shard) { return all_reduced(comm, mean(shard), Op::avg); },
                        "2,"),
              HasSubstr("no rows on rank 1"));
}

TEST(Advice, SuggestsTheRootOnlyWhereTheResultWasCollectedThere) {
  const auto on_root = [](Comm& comm, const Shard& shard) {
    double total = total_of(own_rows(shard));
    comm.reduce(total, 0);
    return total;
  };
  EXPECT_THAT(advice_on(on_root, "1,2"), HasSubstr("ResultOn::root"));
  const auto unreduced = [](Comm&, const Shard& shard) { return total_of(own_rows(shard)); };
  EXPECT_THAT(advice_on(unreduced, "3,"), Not(HasSubstr("ResultOn::root")));
}

TEST(Advice, IsNotGivenWithoutEvidence) {
  const auto off = [](Comm& comm, const Shard& shard) {
    return all_reduced(comm, total_of(own_rows(shard))) + 1e-4 * (comm.size() - 1);
  };
  EXPECT_EQ(advice_on(off, "1,2"),
            "A real job would report this with no sign of trouble."
            "Each rank is shown at its last call; the cause may lie before it.");
}

}  // namespace
}  // namespace ranksim::test
