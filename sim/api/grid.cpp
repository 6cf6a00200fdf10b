#include "sim/api/grid.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

namespace ranksim::api {
namespace {

constexpr int kGridBits = 8;
constexpr int kFineBits = 7;  // which leaves float32 room for exact sums of 512 values

// A wide range has only whole numbers on its grid, and code that truncates would always pass.
void add_fine_values(std::vector<double>& values, double low, double high, double step) {
  const double finest = std::ldexp(step, -kFineBits);
  const double lowest = std::ceil(low / finest) * finest + 0.0;
  const double highest = std::floor(high / finest) * finest + 0.0;
  const double plainest = std::min(std::max(0.0, lowest), highest);
  constexpr std::size_t kStride = 37;  // odd, so that it comes to every offset in turn
  for (std::size_t i = 0, coarse = values.size(); i < coarse; ++i)
    values.push_back(values[i] + finest * static_cast<double>(i * kStride % (1U << kFineBits)));
  values.insert(values.end(), {lowest, highest});
  for (int bits = 1; bits <= kFineBits; ++bits) {
    for (const double side : {step, -step}) values.push_back(plainest + std::ldexp(side, -bits));
  }
  std::erase_if(values, [&](double value) { return value < low || value > high; });
}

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
  if (step >= 1) add_fine_values(values, low, high, step);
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

}  // namespace ranksim::api
