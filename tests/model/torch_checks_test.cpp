#include "sim/model/torch_checks.hpp"

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

namespace torch = model::torch;

TEST(TorchChecks, EachLibraryTakesItsOwnStrides) {
  const model::RuleSet& nccl = model::rule_set(Rules::nccl);
  const model::RuleSet& gloo = model::rule_set(Rules::gloo);
  EXPECT_EQ(torch::problem_with_strides(nccl, false, true, false),
            "with a tensor that is not contiguous");
  EXPECT_EQ(torch::problem_with_strides(nccl, false, true, true), std::nullopt);
  EXPECT_EQ(torch::problem_with_strides(gloo, false, true, false), std::nullopt);
  EXPECT_EQ(torch::problem_with_strides(gloo, false, false, false),
            "with a tensor that has gaps, where Gloo would use the wrong elements");
}

TEST(TorchChecks, SplitsAndListsMustFitTheGroup) {
  EXPECT_EQ(torch::problem_with_splits(2, 4, {}), std::nullopt);
  EXPECT_EQ(torch::problem_with_splits(2, 5, {}), "with 5 rows, which do not divide among 2 ranks");
  EXPECT_EQ(torch::problem_with_splits(2, 5, {6, -1}), "with the splits [6, -1] for 5 rows");
  EXPECT_EQ(torch::problem_with_list(2, {"int64[1]"}, ""), "with a list of 1 in a group of 2");
  EXPECT_EQ(torch::problem_with_list(1, {"int64[1]"}, "int64[2]"),
            "with int64[1] in its list, where it needs int64[2]");
}

}  // namespace
}  // namespace ranksim::test
