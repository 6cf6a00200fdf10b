#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "ranksim/rng.hpp"
#include "sim/model/elements.hpp"

namespace ranksim::model {

// Moves the floats that a reduction gives by about as much as summing them in another order could.
// A few runs of the reference with it show how far rounding alone can move a result, however much
// the code after the reduction magnifies it.
struct Jitter {
  std::uint64_t seed = 0;
  double rows = 0;  // of the run that is being judged
  double ranks = 0;

  void apply(DType dtype, std::byte* elements, std::size_t count) {
    // Nobody sums a whole shard in 16 bits: such types are for the wire.
    const double steps = size_of(dtype) <= 2 ? 1 + std::sqrt(ranks) : 2 * std::sqrt(rows + ranks);
    const double most = steps * epsilon_of(dtype);
    visit_dtype(dtype, [&]<class T>(T) {
      for (std::size_t i = 0; i < count && !std::is_integral_v<T>; ++i) {
        const auto value = static_cast<double>(load<T>(elements, i));
        const bool is_count = value == std::floor(value) &&
                              std::abs(value) <= std::max(rows, ranks) &&
                              std::abs(value) * epsilon_of(dtype) <= 1;
        seed = detail::derive_seed(seed, i);
        if (!is_count)
          store(elements, i, static_cast<T>(value * (seed % 2 == 0 ? 1 + most : 1 - most)));
      }
    });
  }
};

}  // namespace ranksim::model
