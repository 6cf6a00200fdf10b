#include "sim/scenario/grid.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

namespace ranksim::scenario {
namespace {

constexpr int kGridBits = 8;

std::vector<double> float_grid(double low, double high) {
  if (low == high) return {low};
  const double half_width = std::max(high / 2 - low / 2, std::numeric_limits<double>::min());
  const int exponent = std::ilogb(half_width) + 2 - kGridBits;
  const double step = std::ldexp(1.0, std::max(exponent, -1022));
  const double first = std::ceil(low / step);
  std::vector<double> values;
  for (int i = 0; i <= 1 << kGridBits && (first + i) * step <= high; ++i) {
    values.push_back((first + i) * step + 0.0);  // the sum turns -0.0 into 0.0
  }
  if (values.empty()) return {low};

  const auto binary_places = [](double value) {
    int places = 0;
    for (; value != std::floor(value); ++places) value *= 2;
    return places;
  };
  const auto plainness = [&](double value) {
    return std::tuple(binary_places(value), std::abs(value), value < 0);
  };
  std::sort(values.begin(), values.end(),
            [&](double a, double b) { return plainness(a) < plainness(b); });
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

std::uint64_t distance(std::int64_t from, std::int64_t to) {
  return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
}

}  // namespace

IntegerOrder::IntegerOrder(std::int64_t low, std::int64_t high)
    : origin_(std::clamp<std::int64_t>(0, low, high)),
      above_(distance(origin_, high)),
      below_(distance(low, origin_)) {}

std::int64_t IntegerOrder::at(std::uint64_t index) const {
  const std::uint64_t paired = std::min(above_, below_);
  const bool alternating = index <= 2 * paired;
  const std::uint64_t steps = alternating ? index / 2 + index % 2 : index - paired;
  const bool upward = alternating ? index % 2 == 1 : above_ > paired;
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(origin_) + (upward ? steps : -steps));
}

std::uint64_t IntegerOrder::index_of(std::int64_t value) const {
  const std::uint64_t paired = std::min(above_, below_);
  const bool upward = value > origin_;
  const std::uint64_t steps = upward ? distance(origin_, value) : distance(value, origin_);
  return steps > paired ? steps + paired : 2 * steps - (upward ? 1 : 0);
}

Grid::Grid(const detail::ValueSpec& spec) {
  using Kind = detail::ValueSpec::Kind;
  if (spec.kind == Kind::floats) {
    floats_ = float_grid(spec.low.as<double>(), spec.high.as<double>());
    last_index_ = floats_.size() - 1;
    const auto [lowest, highest] = std::minmax_element(floats_.begin(), floats_.end());
    ends_ = {static_cast<std::uint64_t>(lowest - floats_.begin()),
             static_cast<std::uint64_t>(highest - floats_.begin())};
    return;
  }
  const bool keys = spec.kind == Kind::keys;
  const std::int64_t low = keys ? 0 : spec.low.as<std::int64_t>();
  const std::int64_t high =
      keys ? static_cast<std::int64_t>(spec.keys.size()) - 1 : spec.high.as<std::int64_t>();
  integers_ = {low, high};
  last_index_ = integers_.last_index();
  ends_ = {integers_.index_of(low), integers_.index_of(high)};
}

Scalar Grid::at(std::uint64_t index) const {
  if (floats_.empty()) return integers_.at(index);
  return floats_[index];
}

}  // namespace ranksim::scenario
