#pragma once

#include <cstdint>

#include "sim/compare/transcript.hpp"

namespace ranksim::compare {

// How the outputs of one place, which differ as they stand, relate if their order is ignored.
enum class Ordering : std::uint8_t {
  unlike,
  same_rows,     // lines of several numbers each, such as an id and its score, in another order
  same_numbers,  // in another order
  unknown,       // a listing that is too long to be read whole
};

[[nodiscard]] Ordering ordering_of(const Printer& many, const Printer& one, double epsilon);

}  // namespace ranksim::compare
