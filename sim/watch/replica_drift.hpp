#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "sim/watch/observations.hpp"

namespace ranksim::watch {

// Follows the parameters that ranks hold as copies of one another. Copies may part for a while, as
// in local SGD or under join, if something brings them together again.
class ReplicaDrift {
 public:
  void add(Rank rank, Replicas replicas);
  void add(Rank rank, ReplicaStep step);

  // Of modules whose tensors DDP pairs by their places, though the ranks order them differently.
  [[nodiscard]] std::vector<Finding> crossed_orders() const;

  // For a run that has come to its end.
  [[nodiscard]] std::vector<Finding> drifts() const;

 private:
  using ByRank = std::map<Rank, ReplicaStep>;

  struct Copies {
    std::map<Rank, Replicas> declared;
    std::map<Rank, std::uint64_t> steps;
    std::map<std::uint64_t, ByRank> gathering;  // by step, until every rank has taken it
    ByRank latest;
    ByRank at_end;
    std::optional<std::pair<std::uint64_t, ByRank>> parting;
    std::uint64_t longest_apart = 0;  // in steps, of the partings that have ended
  };

  [[nodiscard]] static std::optional<Finding> drift_of(const Copies& copies);

  // By their ranks, whether DDP holds them, and how many such came before.
  std::map<std::tuple<std::vector<Rank>, bool, int>, Copies> copies_;
  std::map<std::pair<Rank, int>, Copies*> by_id_;
};

}  // namespace ranksim::watch
