#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "ranksim/rng.hpp"
#include "sim/model/world.hpp"

namespace ranksim::fiber {

// Chooses who runs next, at random among the runnable ranks, from a seed.
class Schedule {
 public:
  static constexpr model::Rank kNobody = -1;

  Schedule(model::World& world, int ranks, std::uint64_t seed)
      : runnable_(world.runnable()),
        rng_(detail::derive_seed(seed, UINT64_MAX - 1)),
        most_idle_polls_(kMostIdlePolls + std::uint64_t{64} * static_cast<std::uint64_t>(ranks)) {}

  model::Rank next() {
    if (runnable_.size() > kLookAheadFrom) [[unlikely]] {
      return next_with_look_ahead();
    }
    if (upcoming_ != kNobody) return std::exchange(upcoming_, kNobody);
    // Those who poll get their turn only when nobody else can move: work ends as late as it may.
    if (runnable_.empty()) runnable_.swap(polling_);
    return runnable_.empty() ? kNobody : take();
  }

  // Who will run after `next`, if that is decided yet. Among many ranks, whose stacks do not fit
  // in the cache, this gives time to fetch it.
  [[nodiscard]] model::Rank upcoming() const { return upcoming_; }

  // A rank has polled in vain, and lets the others run.
  void yield(model::Rank rank) {
    polling_.push_back(rank);
    ++idle_polls_;
  }

  void note_progress() { idle_polls_ = 0; }

  // So many polls have failed, with no call in between, that a poll counts as a wait.
  [[nodiscard]] bool polling_is_hopeless() const { return idle_polls_ > most_idle_polls_; }

 private:
  static constexpr std::size_t kLookAheadFrom = 128;
  static constexpr std::uint64_t kMostIdlePolls = 1 << 22;

  model::Rank take() {
    model::Rank& chosen = runnable_[rng_.below(runnable_.size())];
    const model::Rank rank = std::exchange(chosen, runnable_.back());
    runnable_.pop_back();
    return rank;
  }

  [[gnu::noinline]] model::Rank next_with_look_ahead() {
    if (upcoming_ == kNobody) upcoming_ = take();
    return std::exchange(upcoming_, take());
  }

  std::vector<model::Rank>& runnable_;
  std::vector<model::Rank> polling_;
  model::Rank upcoming_ = kNobody;
  Rng rng_;
  std::uint64_t idle_polls_ = 0;
  std::uint64_t most_idle_polls_;
};

}  // namespace ranksim::fiber
