#include <nlohmann/json.hpp>

#include "ranksim/gtest.hpp"

namespace ranksim {
namespace {

using nlohmann::json;

TEST(Json, HasTheDocumentedFields) {
  const auto body = [](Comm& comm, const Shard& shard) {
    Tensor data = Tensor::zeros({2}, shard.empty() ? DType::float32 : DType::float64);
    comm.all_reduce(data, Op::sum, Site{"mean.cpp", "compute", 31});
  };
  const Outcome outcome = run(Scenario("mean", body).column("x", bools()), {.shards = "1,,2+0"});
  const json report = json::parse(to_json(outcome));
  const json expected =
      json::parse(R"({"format": "ranksim-report", "version": 1, "verdict": "finding",
      "backend": "sim", "ranks": 3, "cases": 1, "shards": [[1], [], [2, 0]], "case_file": null})");
  for (const auto& field : expected.items()) EXPECT_EQ(report.at(field.key()), field.value());
  EXPECT_THAT(report.at("trace_hash").get<std::string>(), ::testing::MatchesRegex("[0-9a-f]{16}"));

  const json& finding = report.at("findings").at(0);
  EXPECT_EQ(finding.at("kind"), "dtype_mismatch");
  EXPECT_EQ(finding.at("severity"), "error");
  EXPECT_EQ(finding.at("sides").at(0), json::parse(R"({"ranks": "0,2", "call": "all_reduce",
      "dtype": "float64", "shape": [2], "arguments": "sum", "label": null, "group": "world",
      "note": null, "stack": [{"file": "mean.cpp", "line": 31, "function": "compute"}]})"));
  EXPECT_EQ(report.at("recent_calls").at(1).at("ranks"), "1");
}

TEST(Json, StaysValidWhateverARankThrows) {
  const json report = json::parse(to_json(run(1, [](Comm&) { throw Error("\"\\\x01\xff"); })));
  EXPECT_EQ(report.at("findings").at(0).at("message"),
            "rank 0 raised an error: \"\\\x01\xef\xbf\xbd");
}

TEST(Json, GivesTheEdgesOfACycleAndALargeSeedExactly) {
  const auto ring = [](Comm& comm) { comm.send(1, 1 - comm.rank()); };
  const json report = json::parse(to_json(run(2, ring, {.seed = UINT64_MAX})));
  EXPECT_EQ(report.at("findings").at(0).at("sides").at(0).at("waits_for"), 1);
  EXPECT_EQ(report.at("seed"), "18446744073709551615");
}

}  // namespace
}  // namespace ranksim
