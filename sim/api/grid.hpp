#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ranksim/rng.hpp"
#include "ranksim/values.hpp"

namespace ranksim::api {

// A range of integers, numbered from the one nearest zero: 0, 1, -1, 2, -2, and on along the longer
// side when the shorter runs out.
class IntegerOrder {
 public:
  IntegerOrder(std::int64_t low, std::int64_t high);

  [[nodiscard]] std::uint64_t last_index() const { return above_ + below_; }
  [[nodiscard]] std::int64_t at(std::uint64_t index) const;
  [[nodiscard]] std::uint64_t index_of(std::int64_t value) const;

 private:
  std::int64_t origin_;
  std::uint64_t above_;  // how many values lie on each side of it
  std::uint64_t below_;
};

// The values of a column, numbered from the plainest: the one nearest zero, then whole numbers
// outward from it, then halves, quarters and so on.
//
// A range of floats has a few hundred values, all multiples of one power of two. Sums of hundreds
// of them are exact even in float32, so the order of a sum cannot raise a false alarm.
class Grid {
 public:
  explicit Grid(const detail::ValueSpec& spec);

  [[nodiscard]] std::uint64_t last_index() const { return last_index_; }
  [[nodiscard]] std::uint64_t index_of_end(bool upper) const { return ends_[upper ? 1 : 0]; }

  // A Python int or float; for keys, the index itself.
  [[nodiscard]] Scalar at(std::uint64_t index) const;

 private:
  IntegerOrder integers_{0, 0};
  std::vector<double> floats_;
  std::uint64_t last_index_ = 0;
  std::array<std::uint64_t, 2> ends_{};
};

// From 0 to `last`, evenly.
[[nodiscard]] inline std::uint64_t any_index(Rng& rng, std::uint64_t last) {
  return last == UINT64_MAX ? rng.next() : rng.below(last + 1);
}

}  // namespace ranksim::api
