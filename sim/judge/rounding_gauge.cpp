#include "sim/judge/rounding_gauge.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "sim/model/numeric/elements.hpp"

namespace ranksim::judge {
namespace {

constexpr std::size_t kExpectedSide = 0;
constexpr std::size_t kActualSide = 1;
constexpr double kBoundless = std::numeric_limits<double>::infinity();
constexpr double kFloatEpsilon = 0x1p-23;

// A gap may be this many times the two sides' largest sampled errors.
constexpr double kErrorTimes = 2;

// Samples are taken at the data as it is, and then at nudged points. A gap that is many times what
// they have shown ends that early: at once in a hurry, and soon on a case whose runs are slow.
constexpr std::uint64_t kMostPoints = 41;
constexpr double kHopelessTimes = 64;
constexpr std::uint64_t kPointsForHopelessGap = 17;
constexpr std::uint64_t kPointsForHopelessGapInLargeCase = 4;
constexpr std::uint64_t kMostPointsInHurry = 5;
constexpr std::size_t kLargeCase = 1024;  // rows and ranks

// A gap above this share of the result is large. It may be this many times the result's
// sensitivity, which takes a few rows to show.
constexpr double kLargeShare = 0.125;
constexpr double kSensitivityTimes = 16;
constexpr std::uint64_t kSensitivityTurns = 8;
constexpr std::size_t kFewestRowsForSensitivity = 3;
constexpr double kLargestNudge = 0x1p-4;

constexpr std::uint64_t kValuesToShowGrid = 12;
constexpr double kShareOfSpacing = 0.75;

constexpr double kSmallShare = 1e-3;
constexpr double kTinyShare = 1e-5;

double number_of(Scalar value) { return value.as<double>(); }

double lowest_bit_of(double value) {
  constexpr int kBits = std::numeric_limits<double>::digits;
  int exponent = 0;
  const auto bits =
      static_cast<std::uint64_t>(std::ldexp(std::frexp(std::abs(value), &exponent), kBits));
  return std::ldexp(1.0, exponent - kBits + std::countr_zero(bits));
}

}  // namespace

RoundingGauge::RoundingGauge(Side actual, Side expected_side, const Setting& setting)
    : sides_{std::move(expected_side), std::move(actual)},
      setting_(setting),
      readings_(expected().entries().size()) {
  setting_.coarsest_epsilon =
      std::max({setting.coarsest_epsilon, coarsest_epsilon(expected()), kFloatEpsilon});
  for (const Result& result : sides_[kActualSide].results) {
    const auto values = aligned(result, expected());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Scalar wanted = expected().entries()[i].value;
      const Scalar held = values[i].value_or(wanted);
      readings_[i].size = std::abs(number_of(wanted));
      if (Leeway{.last_places = true}.admits(held, wanted)) continue;
      const double gap = std::abs(number_of(held) - number_of(wanted));
      readings_[i].gap = std::max(readings_[i].gap, std::isnan(gap) ? kBoundless : gap);
    }
  }
}

const Result& RoundingGauge::expected() const { return sides_[kExpectedSide].results.front(); }

double RoundingGauge::rounding_of(const Reading& reading) const {
  double rounding = kErrorTimes * (reading.error[kExpectedSide] + reading.error[kActualSide]);
  // Two roundings can undo each other both upward and downward. A result that only ever takes
  // values on a fine grid is still no better than that grid.
  for (const std::size_t side : {kExpectedSide, kActualSide}) {
    const double spacing = reading.spacing.at(side);
    if (reading.other_values.at(side) >= kValuesToShowGrid && spacing <= kSmallShare * reading.size)
      rounding = std::max(rounding, kShareOfSpacing * spacing);
  }
  return rounding;
}

double RoundingGauge::ceiling_of(const Reading& reading, Scalar value) const {
  const double size = std::abs(number_of(value));
  // A count is wrong by any amount if it went through a float that cannot hold it.
  if (!is_floating(value.type().dtype))
    return size * setting_.coarsest_epsilon <= 1 ? reading.sensitivity : 0;
  if (setting_.rows < kFewestRowsForSensitivity) return kBoundless;

  // Terms that cancel leave no scale but the data's, where no nudge can show one. Past the rows
  // that the narrowest float can count, that scale would excuse a count that has stopped growing.
  const bool can_count_rows = static_cast<double>(setting_.rows) * setting_.coarsest_epsilon <= 2;
  const bool lacks_scale = can_count_rows && (!setting_.data.has_fractions ||
                                              size <= kErrorTimes * reading.error[kExpectedSide]);
  const double of_terms = kSensitivityTimes * setting_.coarsest_epsilon *
                          std::max(setting_.data.largest, 1.0) *
                          std::sqrt(static_cast<double>(setting_.rows));
  // The expected result's own error counts once the data has been seen to stir it.
  const bool is_stirred = reading.is_stirred || reading.sensitivity != 0;
  const double unsteadiness =
      std::max(reading.sensitivity, is_stirred ? reading.error[kExpectedSide] : 0);
  return std::max(
      {kLargeShare * size, kSensitivityTimes * unsteadiness, lacks_scale ? of_terms : 0});
}

double RoundingGauge::leeway_of(const Reading& reading, Scalar value) const {
  // As 0/0 is: the value is undefined on exactly this data, and any rounding makes one up.
  if (!is_finite(value)) {
    const bool wavers = reading.wavers[kExpectedSide] || reading.wavers[kActualSide];
    return wavers || reading.is_finite_nearby ? kBoundless : 0;
  }
  if (reading.gap == kBoundless && reading.wavers[kExpectedSide]) return kBoundless;
  return std::min(rounding_of(reading), ceiling_of(reading, value));
}

bool RoundingGauge::ceiling_decides() const {
  for (std::size_t i = 0; i < readings_.size(); ++i) {
    const Reading& reading = readings_[i];
    if (reading.gap <= rounding_of(reading) &&
        reading.gap > leeway_of(reading, expected().entries()[i].value))
      return true;
  }
  return false;
}

bool RoundingGauge::is_hopeless() const {
  const std::uint64_t points = error_turns_ / 2;
  if (stalled_ || points >= (setting_.is_hurried ? kMostPointsInHurry : kMostPoints)) return true;
  const bool is_large = setting_.rows + setting_.ranks >= kLargeCase;
  const std::uint64_t enough = setting_.is_hurried ? 1
                               : is_large          ? kPointsForHopelessGapInLargeCase
                                                   : kPointsForHopelessGap;
  for (std::size_t i = 0; i < readings_.size() && points >= enough; ++i) {
    const Reading& reading = readings_[i];
    const double leeway = leeway_of(reading, expected().entries()[i].value);
    if (reading.gap > kHopelessTimes * leeway) return true;
  }
  return false;
}

bool RoundingGauge::widen(Leeway& leeway) {
  if (sensitivity_turns_ < kSensitivityTurns && ceiling_decides()) {
    sample_sensitivity(sensitivity_turns_++);
  } else if (is_hopeless()) {
    return false;
  } else {
    sample_error(error_turns_ % 2, error_turns_ / 2);
    ++error_turns_;
  }
  for (std::size_t i = 0; i < readings_.size(); ++i) {
    const auto& [path, value] = expected().entries()[i];
    const double width = leeway_of(readings_[i], value);
    if (width != 0) leeway.at_path[path] = width;
    if (width != kBoundless && is_floating(value.type().dtype))
      leeway.anywhere = std::max(leeway.anywhere, width);
  }
  return true;
}

bool RoundingGauge::is_blind() const {
  for (std::size_t i = 0; i < readings_.size(); ++i) {
    const Scalar value = expected().entries()[i].value;
    const double small = is_floating(value.type().dtype) ? kSmallShare : 0;
    if (readings_[i].gap > small * std::abs(number_of(value))) return false;
  }
  const auto has_gap = [](const Reading& reading) { return reading.gap != 0; };
  return (stalled_ || samples_ == 0) && std::any_of(readings_.begin(), readings_.end(), has_gap);
}

std::optional<double> RoundingGauge::magnified_at(std::string_view path) const {
  for (std::size_t i = 0; i < readings_.size(); ++i) {
    if (expected().entries()[i].path == path && readings_[i].gap != 0 &&
        readings_[i].gap <= rounding_of(readings_[i]))
      return readings_[i].error[kExpectedSide] + readings_[i].error[kActualSide];
  }
  return {};
}

// None if the run fails, as code may that checks its data or its sums to the last place.
std::vector<Result> RoundingGauge::results_of(std::size_t side, const Variation& variation) {
  if (stalled_) return {};
  Trial trial = sides_.at(side).run(variation);
  if (has_error(trial.outcome)) {
    stalled_ = trial.outcome.findings.front().kind == FindingKind::stalled;
    return {};
  }
  setting_.coarsest_epsilon = std::max(setting_.coarsest_epsilon, trial.coarsest_epsilon);
  trial.outcome.results.resize(sides_.at(side).results.size());
  return std::move(trial.outcome.results);
}

// State that outlives a run, a clock or an unseeded generator would otherwise pass for rounding.
bool RoundingGauge::repeats(std::size_t side) {
  std::optional<bool>& known = repeats_.at(side);
  if (known) return *known;
  const std::vector<Result> again = results_of(side, {.rng_seed = setting_.rng_seed});
  const std::span<const Result> plain = sides_.at(side).results;
  known = std::equal(again.begin(), again.end(), plain.begin(), plain.end(),
                     [](const Result& a, const Result& b) {
                       return !find_difference(a, b, {.tolerance = {.relative = kTinyShare}});
                     });
  return known.value_or(false);
}

void RoundingGauge::sample_error(std::size_t side, std::uint64_t point) {
  using Direction = model::Rounding::Direction;
  const std::span<const Result> plain = sides_.at(side).results;
  Variation variation{.rng_seed = setting_.rng_seed};
  const bool swaps_rows = point != 0 && (!setting_.data.has_fractions || point % 3 == 0);
  std::vector<Result> nudged;
  if (point != 0) {
    // Float64 data may be computed in float32, which its own last places would not stir.
    variation.nudge = {point, point % 2 == 1 ? 4 * kFloatEpsilon : 0, swaps_rows};
    nudged = results_of(side, variation);
    if (nudged.empty()) return;
  }
  variation.rounding = {Direction::up, 2 * point};
  const std::vector<Result> ups = results_of(side, variation);
  variation.rounding = {Direction::down, point == 0 ? 0 : 2 * point + 1};
  const std::vector<Result> downs = results_of(side, variation);
  if (ups.empty() || downs.empty()) return;
  ++samples_;

  for (std::size_t rank = 0; rank < plain.size(); ++rank) {
    const auto starts = aligned(plain[rank], expected());
    const auto at_point = point == 0 ? starts : aligned(nudged[rank], expected());
    const auto at_up = aligned(ups[rank], expected());
    const auto at_down = aligned(downs[rank], expected());
    for (std::size_t i = 0; i < readings_.size(); ++i) {
      const Scalar start = starts[i].value_or(0);
      const Scalar nearest = at_point[i].value_or(start);
      read(readings_[i], side,
           {number_of(start), number_of(nearest), number_of(at_up[i].value_or(nearest)),
            number_of(at_down[i].value_or(nearest)), swaps_rows});
    }
  }
}

void RoundingGauge::read(Reading& reading, std::size_t side, Sample sample) {
  auto& [start, nearest, up, down, has_other_rows] = sample;
  const bool finite = std::isfinite(nearest);
  reading.wavers.at(side) |= std::isfinite(up) != finite || std::isfinite(down) != finite;
  if (!finite) return;
  if (side == kExpectedSide) {
    reading.is_finite_nearby |= !has_other_rows;
    reading.is_stirred |= nearest != start;
  }
  if (!std::isfinite(up)) up = std::isfinite(down) ? down : nearest;
  if (!std::isfinite(down)) down = up;

  // Rounding one way throughout adds up, where true errors grow as the root of their number.
  const double root = std::sqrt(static_cast<double>(setting_.rows + setting_.ranks));
  double error =
      std::max(std::abs((up - nearest) + (down - nearest)), std::abs(up - down) / root) / 2;
  if (error > kTinyShare * std::abs(start) && !repeats(side)) return;

  // Far from zero, a nudge can make a result such as a variance much larger, and its error with it.
  const double size = 2 * std::abs(start) + 4 * root * error;
  if (setting_.data.has_fractions && std::abs(nearest) > size) error *= size / std::abs(nearest);
  reading.error.at(side) = std::max(reading.error.at(side), error);

  if (nearest == start || nearest == 0) return;
  double& spacing = reading.spacing.at(side);
  spacing = spacing == 0 ? lowest_bit_of(nearest) : std::min(spacing, lowest_bit_of(nearest));
  ++reading.other_values.at(side);
}

// The nudges grow from the narrowest float's last place to what summing all rows in it can lose.
void RoundingGauge::sample_sensitivity(std::uint64_t turn) {
  const double growth = std::pow(static_cast<double>(setting_.rows),
                                 static_cast<double>(turn) / (kSensitivityTurns - 1));
  const Nudge nudge{turn, std::min(2 * setting_.coarsest_epsilon * growth, kLargestNudge),
                    !setting_.data.has_fractions};
  for (const Result& result :
       results_of(kExpectedSide, {.rng_seed = setting_.rng_seed, .nudge = nudge})) {
    const auto values = aligned(result, expected());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Scalar plain = expected().entries()[i].value;
      const double moved = std::abs(number_of(values[i].value_or(plain)) - number_of(plain));
      if (std::isfinite(moved))
        readings_[i].sensitivity = std::max(readings_[i].sensitivity, moved);
    }
  }
}

}  // namespace ranksim::judge
