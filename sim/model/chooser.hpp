#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ranksim/rng.hpp"

namespace ranksim::model {

// Answers every question that a schedule leaves open, from the case's seed.
class Chooser {
 public:
  enum class Question : std::uint8_t {
    next_fiber,
    next_thread,  // of ranks that are processes
    sender,       // whose message an any-source receive takes
  };

  // Each question has a stream of its own, so that the answers to one never shift another's.
  explicit Chooser(std::uint64_t seed)
      : streams_{Rng(detail::derive_seed(seed, UINT64_MAX - 1)), Rng(seed), Rng(seed)} {}

  // One of `count` answers, from 0.
  std::size_t pick(Question question, std::size_t count) {
    return streams_[static_cast<std::size_t>(question)].below(count);
  }

 private:
  std::array<Rng, 3> streams_;
};

}  // namespace ranksim::model
