#pragma once

#include <cstdint>
#include <vector>

#include "ranksim/values.hpp"

namespace ranksim::scenario {

// The values of a column, numbered from the plainest: the one nearest zero, then whole numbers
// outward from it, then halves, quarters and so on.
//
// A range of floats has a few hundred values, all multiples of one power of two. Sums of tens of
// thousands of them are exact even in float32, so the order of a sum cannot raise a false alarm.
class Grid {
 public:
  explicit Grid(const detail::ValueSpec& spec);

  [[nodiscard]] std::uint64_t last_index() const { return last_index_; }

  // A Python int or float; for keys, the index itself.
  [[nodiscard]] Scalar at(std::uint64_t index) const;

 private:
  [[nodiscard]] std::int64_t integer_at(std::uint64_t index) const;

  std::int64_t low_ = 0;
  std::int64_t high_ = 0;
  std::uint64_t last_index_ = 0;
  std::vector<double> floats_;
};

}  // namespace ranksim::scenario
