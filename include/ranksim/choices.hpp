#pragma once

#include <cstdint>

namespace ranksim {
namespace detail {
class Tape;
}

// The source of every generated value: a generator, libFuzzer's bytes, or the shrinker's edit of an
// earlier case. Values that are drawn from it, and from nothing else, shrink by themselves.
class Choices {
 public:
  explicit Choices(detail::Tape& tape) : tape_(&tape) {}

  // From `low` to `high`, both included. It shrinks toward zero.
  std::int64_t integer(std::int64_t low, std::int64_t high);

  // True with this probability. It shrinks toward false.
  bool chance(double probability);

 private:
  detail::Tape* tape_;
};

}  // namespace ranksim
