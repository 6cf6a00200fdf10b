#include "sim/compare/gradients.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "sim/model/rank_text.hpp"

namespace ranksim::compare {
namespace {

using watch::ComparedStep;
using watch::GradientGap;
using watch::StepInputs;

// Rounding can flip a ReLU or a maximum, which moves one step's gradient by far more than itself.
// So an error counts at once only if it is clear, and a faint one if most steps have it.
constexpr double kFaintError = 1e-3;
constexpr double kClearError = 2e-2;
constexpr double kFaintEpsilons = 8;
constexpr double kClearEpsilons = 32;

// A gradient that is all but zero is measured against this share of the largest so far.
constexpr double kLeastShare = 1e-3;

constexpr std::size_t kFirstStepsDrawn = 24;
constexpr std::size_t kMostStepsDrawn = 48;
constexpr std::size_t kMostNamed = 4;

double largest(const std::vector<double>& errors) {
  return errors.empty() ? 0 : *std::ranges::max_element(errors);
}

bool are_close(const std::vector<double>& a, const std::vector<double>& b, double epsilon) {
  const double share = std::max(1e-5, epsilon);
  return a[0] == b[0] && std::abs(a[1] - b[1]) <= share * std::sqrt(a[0] * a[2]) &&
         std::abs(a[2] - b[2]) <= share * a[2];
}

// Whether the data that the many gave their parameters adds up to the one rank's.
bool had_same_data(const ComparedStep& step) {
  const bool has_same_entry =
      std::ranges::count(step.many, step.one.entry, &StepInputs::entry) != 0;
  std::multiset<std::vector<double>> parts;
  for (const StepInputs& inputs : step.many) {
    if (!has_same_entry || inputs.entry == step.one.entry) parts.insert(inputs.moments);
  }
  const auto sum_of = [](const auto& some) {
    std::vector<double> sum(3);
    for (const auto& part : some) std::ranges::transform(sum, part, sum.begin(), std::plus());
    return sum;
  };
  const std::vector<double> all = sum_of(parts);
  const std::vector<double> distinct = sum_of(std::set(parts.begin(), parts.end()));
  const std::vector<double>& own = step.one.moments;
  if (are_close(own, all, step.epsilon) || are_close(own, distinct, step.epsilon)) return true;
  // Batches that are padded to their longest sample grow when they are joined.
  return step.had_same_batches && own[0] != all[0] && own[0] != distinct[0];
}

// Empty if the step has no right to differ.
std::string excuse_for(const ComparedStep& step) {
  const auto any = [&](auto test) { return std::ranges::any_of(step.many, test); };
  if (any([](const StepInputs& inputs) { return inputs.is_joining; }))
    return "under join, ranks take steps without one another";
  if (any([](const StepInputs& inputs) { return inputs.is_lossy; }))
    return "the gradients are compressed, or kept local until the parameters are averaged";
  if (!step.all_took_it) return "the two sides take different numbers of steps";
  if (!step.unplaced.empty())
    return fmt::format("the parameter {} cannot be placed in the other side's model",
                       step.unplaced);
  if (!step.odd_parameter.empty())
    return "the two sides start it from different values of " + step.odd_parameter;
  if (any([&](const StepInputs& inputs) { return inputs.generators != step.one.generators; }))
    return "a random draw goes into it";
  if (!had_same_data(step))
    return "the two sides never saw the same samples, as when a script makes up its inputs from "
           "its rank";
  if (any([](const StepInputs& inputs) { return inputs.normalizes_locally; }) &&
      !step.one.normalizes_locally)
    return "BatchNorm takes its statistics from each rank's own batch";
  return {};
}

// The ratio of whole numbers of ranks that is nearest to that of the gradients.
double likely_factor(const ComparedStep& step) {
  double product = 0;
  double squares = 0;
  for (const GradientGap& gap : step.gaps) {
    product += gap.product;
    squares += gap.expected * gap.expected;
  }
  if (!(product > 0) || !std::isfinite(product / squares)) return 1;
  const double ratio = product / squares;
  const double whole = std::round(std::max(ratio, 1 / ratio));
  if (std::fmod(static_cast<double>(step.many.size()), whole) != 0) return 1;
  return ratio > 1 ? whole : 1 / whole;
}

// Whether the losses of the many make the one rank's. Nothing if they cannot tell.
std::optional<bool> has_right_loss(const ComparedStep& step) {
  const auto is_right = [&](double loss) {
    return std::abs(loss - step.one.loss) <= std::max(1e-5, step.epsilon) * std::abs(step.one.loss);
  };
  std::set<double> losses;
  for (const StepInputs& inputs : step.many) losses.insert(inputs.loss);
  losses.erase(0);
  if (losses.empty()) return {};
  const double sum = std::accumulate(losses.begin(), losses.end(), 0.0);
  if (is_right(sum) || is_right(sum / static_cast<double>(losses.size()))) return true;
  return losses.size() == 1 ? std::optional(false) : std::nullopt;
}

std::string cause_of(const ComparedStep& step, const GradientGap& gap, double threshold) {
  if (gap.holders > 1 && gap.gap_of_sum <= threshold * gap.expected)
    return "The ranks' gradients add up to the right one: an all_reduce is missing, of this "
           "gradient or of one that flows into it.";
  if (gap.holders > 1 && gap.gap_of_mean <= threshold * gap.expected)
    return "The mean of the ranks' gradients is the right one, but they are not averaged.";
  if (gap.product > (1 - threshold * threshold) * gap.got * gap.expected)
    return fmt::format(
        "It points the right way, but is {:.3g} times as long. Look for a sum in "
        "place of a mean, or for clipping by the norm of one rank's part.",
        gap.got / gap.expected);
  if (!step.odd_buffer.empty())
    return fmt::format(
        "The buffer {} differs too. If each rank updates it from its own batch, "
        "reduce what goes into it.",
        step.odd_buffer);
  if (const std::optional<bool> is_right = has_right_loss(step)) {
    return *is_right ? "The loss is right, so the fault lies in the backward pass or after it, as "
                       "with a call that passes no gradient back."
                     : "The loss is wrong too, so the fault lies in the forward pass.";
  }
  return "The ranks' losses do not average to the one rank's. Look for a loss that each rank "
         "divides by its own count, which gives a mean of means, or for a term that sees only the "
         "local batch.";
}

Finding about_parameter(const ComparedStep& step, Severity severity, std::string message,
                        std::string note) {
  std::vector<watch::Rank> ranks;
  for (const StepInputs& inputs : step.many) ranks.push_back(inputs.rank);
  return {.kind = FindingKind::wrong_result,
          .severity = severity,
          .message = std::move(message),
          .sides = {watch::side_at(std::move(ranks), "", step.stack, "step")},
          .notes = {std::move(note)}};
}

}  // namespace

std::vector<double> Gradients::errors_of(const ComparedStep& step, double factor) const {
  std::vector<double> errors;
  for (const GradientGap& gap : step.gaps) {
    const double got = gap.got / factor;
    const double distance = factor == 1 ? gap.gap
                                        : std::sqrt(std::abs(got * got - 2 * gap.product / factor +
                                                             gap.expected * gap.expected));
    const double least = std::max(kLeastShare, 4 * step.epsilon) * largest_norm_;
    // What overflows on the one rank, or in half precision, shows nothing.
    const bool is_telling =
        std::isfinite(gap.expected) && (std::isfinite(gap.got) || step.epsilon < 1e-4);
    errors.push_back(!is_telling || distance == 0 ? 0
                     : std::isfinite(distance)    ? distance / std::max(gap.expected, least)
                                                  : HUGE_VAL);
  }
  return errors;
}

void Gradients::add(const ComparedStep& step) {
  ++steps_;
  bool has_gradient = false;
  for (const GradientGap& gap : step.gaps) {
    if (!std::isfinite(gap.expected)) continue;
    largest_norm_ = std::max(largest_norm_, gap.expected);
    has_gradient |= gap.expected > 0 || gap.got > 0;
  }
  const double faint = std::max(kFaintError, kFaintEpsilons * step.epsilon);
  const double clear = std::max(kClearError, kClearEpsilons * step.epsilon);
  const std::vector<double> errors = errors_of(step, 1);
  const bool differs = largest(errors) > faint;
  if (differs || step.gaps.empty() || !step.unplaced.empty()) {
    // What set one step apart may be used again, as are a GAN's samples or a policy's rollouts.
    if (std::string reason = excuse_for(step); !reason.empty() || is_apart_) {
      check_parameters(step);
      is_apart_ |= step.odd_parameter.empty();
      if (!excuse_) excuse_ = {steps_, std::move(reason)};
      if (clear_) keep_for_picture(step, errors);  // what the fault leads to
      return;
    }
  }
  if (!has_gradient) return;
  ++compared_;
  errors_.tolerance = faint;
  const double factor = differs ? likely_factor(step) : 1;
  if (factor != 1 && largest(errors_of(step, factor)) <= faint) {
    if (!scaled_) scaled_ = {steps_, step, errors, faint, factor};
  } else if (differs) {
    ++differing_;
    if (!faint_) faint_ = {steps_, step, errors, faint};
    if (!clear_ && largest(errors) > clear) clear_ = {steps_, step, errors, faint};
  }
  keep_for_picture(step, errors);
}

void Gradients::check_parameters(const ComparedStep& step) {
  if (odd_parameters_ || faint_) return;
  ComparedStep but_for_them = step;
  but_for_them.odd_parameter.clear();
  if (!step.odd_copy.empty() && std::ranges::none_of(step.many, &StepInputs::is_lossy) &&
      std::ranges::none_of(step.many, &StepInputs::is_joining)) {
    odd_parameters_ = about_parameter(
        step, Severity::error,
        fmt::format(
            "at step {}, the ranks share one gradient for {}, but hold different values of it",
            steps_, step.odd_copy),
        steps_ == 1
            ? "Broadcast the parameters from rank 0, or seed every rank alike, before training."
            : "They were equal before the last step: look at each rank's optimizer.");
  } else if (steps_ > 1 && !excuse_ && excuse_for(but_for_them).empty()) {
    odd_parameters_ = about_parameter(
        step, Severity::warning,
        fmt::format("before step {}, {} differs from the one rank's", steps_, step.odd_parameter),
        "The two were equal after the previous step, so look at what copies or changes the "
        "parameters between steps.");
  }
}

void Gradients::keep_for_picture(const ComparedStep& step, const std::vector<double>& errors) {
  if (errors_.steps.size() >= (clear_ ? kMostStepsDrawn : kFirstStepsDrawn)) return;
  errors_.steps.push_back(steps_);
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const std::string& name = step.gaps[i].parameter;
    auto row = std::ranges::find(errors_.rows, name, &detail::GradientErrors::Row::parameter);
    if (row == errors_.rows.end()) row = errors_.rows.insert(row, {name, {}});
    row->errors.resize(errors_.steps.size());
    row->errors.back() = std::max(row->errors.back().value_or(0), std::min(errors[i], 1e9));
  }
  for (auto& row : errors_.rows) row.errors.resize(errors_.steps.size());
}

Finding Gradients::describe(const Mismatch& mismatch, int ranks) {
  const ComparedStep& step = mismatch.step;
  std::vector<std::string> differing;
  std::set<std::string> all;
  std::size_t first = 0;
  for (std::size_t i = 0; i < step.gaps.size(); ++i) {
    const std::string& name = step.gaps[i].parameter;
    all.insert(name);
    if (mismatch.errors[i] <= mismatch.threshold || std::ranges::count(differing, name) != 0)
      continue;
    if (differing.empty()) first = i;
    differing.push_back(name);
  }
  const GradientGap& gap = step.gaps[first];
  Finding finding{
      .kind = FindingKind::wrong_result,
      .message = fmt::format("at step {}, the gradient of {} on {} ranks is {:.3g}% off the one "
                             "rank's",
                             mismatch.number, gap.parameter, ranks, 100 * mismatch.errors[first]),
      .sides = {watch::side_at(
          {gap.rank},
          fmt::format("its norm is {:.4g}, and {:.4g} on one rank", gap.got, gap.expected),
          step.stack, "step")}};
  const auto own = std::ranges::find(step.many, gap.rank, &StepInputs::rank);
  if (own != step.many.end() && !own->backward.empty())
    finding.sides.push_back(watch::side_at({gap.rank}, "", own->backward, "backward"));
  if (mismatch.factor != 1) {
    finding.severity = Severity::warning;
    finding.message = fmt::format(
        "from step {}, the gradients on {} ranks are {}{:g} times the one rank's", mismatch.number,
        ranks, mismatch.factor < 1 ? "1/" : "", std::max(mismatch.factor, 1 / mismatch.factor));
    finding.notes = {"Adam hides a common factor, but SGD, clipping and logged norms do not.",
                     mismatch.factor > 1
                         ? "Look for a sum over the ranks in place of a mean, or a loss that is "
                           "multiplied by their number."
                         : "DDP and FSDP divide by the number of ranks. Multiply a summed loss, or "
                           "one that is divided by a global count, by that number."};
    return finding;
  }
  const std::size_t count = differing.size();
  differing.resize(std::min(count, kMostNamed));
  finding.notes = {
      fmt::format("Both sides had the same parameters and samples. {} of {} differ{}: "
                  "{}{}",
                  count, model::count_of(all.size(), "gradient"), count == 1 ? "s" : "",
                  fmt::join(differing, ", "), count > kMostNamed ? ", ..." : "."),
      cause_of(step, gap, mismatch.threshold),
      "If the ranks are meant to compute something else than one rank would, give --allow "
      "wrong_result@FILE:LINE."};
  return finding;
}

std::optional<Finding> Gradients::finding(int ranks) const {
  if (faint_ && differing_ * 2 > compared_) return describe(*faint_, ranks);
  if (clear_) return describe(*clear_, ranks);
  return scaled_ && !odd_parameters_ ? describe(*scaled_, ranks) : odd_parameters_;
}

}  // namespace ranksim::compare
