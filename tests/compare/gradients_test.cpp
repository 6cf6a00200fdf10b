#include "sim/compare/gradients.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

namespace ranksim::compare {
namespace {

using testing::HasSubstr;

// A step of two ranks, whose one gradient is off by so much, at a right angle.
watch::ComparedStep step_off_by(double error, double norm = 1) {
  watch::ComparedStep step;
  step.one.moments = {2, 0, 2};
  step.many.resize(2);
  for (watch::StepInputs& inputs : step.many) inputs.moments = {1, 0, 1};
  step.all_took_it = true;
  step.epsilon = 1e-7;
  step.gaps = {{"weight", 0, 2, norm, norm * std::hypot(1, error), norm * norm, norm * error,
                HUGE_VAL, HUGE_VAL}};
  return step;
}

std::optional<Finding> judged(const std::vector<watch::ComparedStep>& steps) {
  Gradients gradients;
  for (const watch::ComparedStep& step : steps) gradients.add(step);
  return gradients.finding(2);
}

std::string message_on(const std::vector<watch::ComparedStep>& steps) {
  const std::optional<Finding> finding = judged(steps);
  return finding ? finding->message : "";
}

TEST(Gradients, AFaintErrorCountsOnlyIfMostStepsHaveIt) {
  EXPECT_EQ(message_on({step_off_by(0), step_off_by(0.005), step_off_by(0)}), "");
  EXPECT_THAT(message_on({step_off_by(0), step_off_by(0.005), step_off_by(0.005)}),
              HasSubstr("at step 2, the gradient of weight on 2 ranks is 0.5% off"));
}

TEST(Gradients, AClearErrorCountsAtOnceHoweverLate) {
  std::vector<watch::ComparedStep> steps(500, step_off_by(0));
  steps.push_back(step_off_by(0.05));
  EXPECT_THAT(message_on(steps), HasSubstr("at step 501"));
}

TEST(Gradients, WhatIsLeftOfAGradientThatHasVanishedIsRounding) {
  EXPECT_EQ(message_on({step_off_by(0), step_off_by(0.5, 1e-7), step_off_by(0.5, 1e-7)}), "");
}

TEST(Gradients, ANaNOnTheRanksAloneIsAnError) {
  EXPECT_THAT(message_on({step_off_by(std::nan(""))}), HasSubstr("at step 1"));
}

TEST(Gradients, OtherSamplesExcuseAStepAndThoseThatDifferAfterIt) {
  watch::ComparedStep other = step_off_by(0.5);
  other.one.moments = {1, 5, 25};
  Gradients gradients;
  for (const auto& step : {other, step_off_by(0.5), step_off_by(0)}) gradients.add(step);
  EXPECT_FALSE(gradients.finding(2));
  EXPECT_EQ(gradients.compared(), 1);
}

TEST(Gradients, ThePictureHasABoundAndHoldsTheFault) {
  Gradients gradients;
  for (int step = 1; step <= 1000; ++step) gradients.add(step_off_by(step >= 700 ? 0.5 : 0));
  EXPECT_THAT(gradients.errors().steps,
              testing::AllOf(testing::SizeIs(48), testing::Contains(700)));
}

}  // namespace
}  // namespace ranksim::compare
