#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "sim/model/agreement.hpp"

namespace ranksim::model {

// Looks for unlabelled collectives of one signature that two members reached from the same lines,
// but in another order. That proves nothing, since a line may serve several values, so it only
// ever leads to a warning. Members that reach a call from different lines are fine in themselves.
class SwapWatch {
 public:
  struct Swap {
    std::uint64_t first_round;
    std::vector<Site> first_sites;  // by member, in the round where their orders part
  };

  // For each completed collective in which the members' lines differ.
  std::optional<Swap> add(Meeting calls, std::span<const Port> ports, std::uint64_t round);

 private:
  struct Record {
    Signature signature;
    std::uint64_t round;
    bool lopsided;
    std::vector<Site> sites;
  };

  static constexpr std::size_t kWindow = 8;

  std::vector<Record> records_;  // oldest first
};

}  // namespace ranksim::model
