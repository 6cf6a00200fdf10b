#include "sim/cases/case_file.hpp"

#include <cmath>

#include "ranksim/gtest.hpp"
#include "sim/api/backend.hpp"
#include "sim/os/files.hpp"

namespace ranksim::cases {
namespace {

// Every later release must read this file as it is. Never edit it.
const std::string kVersion1 =
    os::read_file(RANKSIM_SOURCE_DIR "/tests/fixtures/case-v1.json", 1 << 20);

std::string edited(std::string text, const std::string& from, const std::string& to) {
  EXPECT_THAT(text, ::testing::HasSubstr(from));
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string rewritten(const std::string& text) {
  return cases::case_file_text(cases::parse_case_file(text, "c.json"));
}

std::string complaint_about(const std::string& text) {
  const Scenario everything = Scenario("everything", [](Comm&, const Shard&) {})
                                  .column("x", floats(0, 1))
                                  .column("key", keys({"a"}))
                                  .parameter("limit", 0.0)
                                  .parameter("masked", false)
                                  .parameter("steps", 0);
  try {
    static_cast<void>(
        cases::fit_case(cases::parse_case_file(text, "c.json"), detail::Access::spec(everything)));
  } catch (const InputError& error) {
    return error.what();
  }
  return "none";
}

TEST(CaseFile, Version1OpensWhole) {
  const cases::CaseFile file = cases::parse_case_file(kVersion1, "c.json");
  EXPECT_EQ(file.scenario, "everything");
  EXPECT_EQ(file.finding, FindingKind::dtype_mismatch);
  EXPECT_EQ(file.rules, Rules::gloo);
  EXPECT_TRUE(file.strict);
  EXPECT_EQ(file.input.seed, UINT64_MAX);
  EXPECT_EQ(file.input.sum_order, 2U);
  EXPECT_EQ(file.input.parameters, (Parameters{{"limit", 0.1}, {"masked", true}, {"steps", -3}}));
  EXPECT_EQ(file.input.layout(), (cases::Layout{{2, 0, 2}, {}, {2, 1, 1}}));

  const auto x = [&](std::size_t batch, std::size_t row) {
    return file.input.batches[batch].scalars("x")[row];
  };
  EXPECT_EQ(file.input.batches[0].keys("key")[0], "größe");
  EXPECT_TRUE(std::isnan(x(0, 0).as<double>()));
  EXPECT_TRUE(std::signbit(x(0, 1).as<double>()));
  EXPECT_EQ(x(2, 0), -INFINITY);
  EXPECT_EQ(x(2, 1).type(), tensor_type(DType::float32));
  EXPECT_EQ(x(2, 1), 0.1F);
  EXPECT_EQ(x(3, 0), INT64_MIN);
  EXPECT_EQ(x(3, 1), 9007199254740993);
  EXPECT_EQ(x(4, 0), UINT64_MAX);
  EXPECT_EQ(x(5, 0).type(), numpy_type(DType::boolean));
  EXPECT_EQ(complaint_about(kVersion1), "none");
}

TEST(CaseFile, IsWrittenBackByteForByte) { EXPECT_EQ(rewritten(kVersion1), kVersion1); }

TEST(CaseFile, AsPeopleSaveOrTypeItReadsTheSame) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : edited(kVersion1, "größe",
                                  "gr\xf6\xdf"
                                  "e"))
    utf16.append({letter, '\0'});
  for (const std::string& text : {
           "\xef\xbb\xbf" + edited(kVersion1, "\n", "\r\n"),
           utf16,
           "// caf\xe9\n" + kVersion1,
           edited(kVersion1, "\"float32\"", "\"torch.float32\""),
           edited(kVersion1, "\"float32\"", "\"fp32\""),
           edited(kVersion1, "\"float32\"", "\" Float32\""),
           edited(kVersion1, "\"nan\"", "NaN"),
           edited(kVersion1, "\"-inf\"", "-Infinity"),
           edited(kVersion1, "[true]", "[True, ] /* a, */ "),
           edited(kVersion1, "\"gloo\",", "\"GLOO\",  // ] NaN \""),
           edited(kVersion1, "\"9007199254740993\"", "9007199254740993"),
           edited(kVersion1, "0.10000000149011612", "0.1"),
       }) {
    EXPECT_EQ(rewritten(text), kVersion1);
  }
}

TEST(CaseFile, ABrokenOneGetsItsFileFieldAndCause) {
  const auto with = [](const char* from, const std::string& to) {
    return edited(kVersion1, from, to);
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "the file is empty"},
      {kVersion1.substr(0, 250), "not valid JSON: parse error at line 9"},
      {"[]", "expected an object, found a list"},
      {std::string(65, '['), "it is nested more than 64 deep"},
      {with("ranksim-case", "ranksim-report"), "format: this is a report"},
      {with("\"version\": 1", "\"version\": 2"), "version: a later ranksim wrote this file"},
      {with("\"kind\": \"scenario\"", "\"kind\": \"script\""),
       "kind: a script's case runs with: ranksim-torch replay c.json"},
      {with("\"seed\"", "\"sead\""), "sead: no such field"},
      {with("\"sum_order\"", "\"seed\""), "the field \"seed\" is given twice"},
      {with("\"sum_order\": 2", "\"sum_order\": -2"),
       "sum_order: expected a whole number from 0 to 18446744073709551615, found -2"},
      {with("float32", "float"), "shards[0][2].x.dtype: expected a dtype with its width"},
      {with("[true]", "[2]"), "shards[2][2].x.values[0]: expected a value that bool can hold"},
      {with("\"9007199254740993\"", "0.5"),
       "shards[2][0].x.values[1]: expected a value that int64 can hold"},
      {with("0.10000000149011612", "1e300"),
       "shards[0][2].x.values[1]: expected a value that float32 can hold"},
      {with("[true]", "[true, true]"),
       "shards[2][2]: column 'x' has 2 rows, but column 'key' has 1"},
      {with("\"key\": [\"b\"], ", ""), "shards[2][2]: column 'key' is missing"},
      {with("\"key\": [\"b\"]", "\"name\": [\"b\"]"),
       "shards[2][2]: scenario 'everything' has no column 'name'"},
      {with("\"steps\": -3", "\"steps\": 0.5"), "parameters: parameter 'steps' is of type int"},
  };
  for (const auto& [text, cause] : cases)
    EXPECT_THAT(complaint_about(text), ::testing::StartsWith("c.json: " + cause));
}

TEST(CaseFile, WhatCouldNotBeReadBackIsNotSaved) {
  EXPECT_THROW(static_cast<void>(cases::case_file_text({.scenario = "caf\xe9"})), InputError);
  Outcome outcome;
  outcome.findings.emplace_back();
  save_case(outcome, "/dev/null", "name", {.kind = CaseKind::script, .fields = {{"seed", "0"}}});
  EXPECT_EQ(outcome.case_file, "");
  EXPECT_THAT(outcome.notices, ::testing::ElementsAre(::testing::HasSubstr("not be read back")));
}

}  // namespace
}  // namespace ranksim::cases
