#include <cmath>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

// The message of the InputError, or nothing.
std::string refusal(const Scenario& declared, const Parameters& parameters = {}) {
  try {
    (void)run(declared, {.parameters = parameters});
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

Scenario bare() {
  return {"bare", [](Comm&, const Shard&) {}};
}

TEST(Declaration, WhatMakesNoSenseIsRefusedWhenTheScenarioIsUsed) {
  const Scenario with_x = bare().column("x", bools());
  const std::pair<Scenario, const char*> rows[] = {
      {with_x.column("x", bools()), "column 'x' is declared twice"},
      {bare().column("x", keys({})), "has no keys"},
      {bare().column("x", bools().as({})), "accepts no type"},
      {bare().column("x", integers(2, 1)), "the lower one first"},
      {bare().column("x", floats(0, HUGE_VAL)), "finite bounds"},
      {bare().column("x", floats(NAN, 1)), "finite bounds"},
      {bare().column("x", floats(0, 1e30).as({kPyInt})), "that one of its types cannot hold"},
      {bare().column("x", integers(-1, 9).as({kPyInt, numpy_type(DType::uint8)})), "cannot hold"},
      {with_x.example("1", {{"y", {1}}}), "'x' is missing from the example"},
      {with_x.example("1", {{"x", {1}}, {"y", {1}}}), "'y' is in the example but not declared"},
      {with_x.example("1", {{"x", {"a"}}}), "keys in one place and numbers in the other"},
      {with_x.column("y", bools()).example("1", {{"x", {1, 0}}, {"y", {1}}}), "'y' has 1 rows"},
      {bare().column("x", floats(0, 1e6).as({tensor_type(DType::float16)})), "cannot hold"},
      {bare().column("x", floats(0, 590).as({tensor_type(DType::float8_e4m3)})), "cannot hold"},
      {with_x.example("1;2"), "expected batch sizes"},
      {with_x.tolerance(-1), "0 or more"},
      {with_x.tolerance(0, NAN), "0 or more"},
  };
  for (const auto& [declared, problem] : rows) EXPECT_THAT(refusal(declared), HasSubstr(problem));
  EXPECT_EQ(refusal(with_x.column("task", keys({"a"}))), "");
  EXPECT_EQ(refusal(bare().column("x", floats(0, 2.5).as({kPyFloat, kPyInt}))), "");
  EXPECT_THROW((void)bare().fixed_twin(), InputError);
}

TEST(Declaration, AParameterKeepsTheTypeOfItsDefault) {
  const Scenario tunable =
      bare().parameter("steps", 1).parameter("rate", 0.5).parameter("on", true);
  EXPECT_EQ(refusal(tunable, {{"steps", 2.0}, {"rate", 3}, {"on", 0}}), "");
  EXPECT_THAT(refusal(tunable, {{"step", 1}}), HasSubstr("it has on, rate, steps"));
  EXPECT_THAT(refusal(tunable, {{"on", 2}}), HasSubstr("is of type bool"));
  for (const double bad : {1.5, 0x1p63, -0x1p63, -1e30, std::nan("")}) {
    EXPECT_THAT(refusal(tunable, {{"steps", bad}}), HasSubstr("is of type int"));
  }
}

}  // namespace
}  // namespace ranksim::test
