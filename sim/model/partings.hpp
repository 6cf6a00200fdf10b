#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sim/model/agreement.hpp"

namespace ranksim::model {

// Whether the user's own code led to both calls by the same lines.
[[nodiscard]] bool same_path(const Call& a, const Call& b);

// The first few collectives of a group that two members reached by different paths. That is legal.
// But one extra call that looks like the next shows only at the end, far from its line.
class Partings {
 public:
  struct Parting {
    std::uint64_t round;
    std::size_t member;  // the lowest whose path is not member 0's
    Call of_first;
    Call of_member;
  };

  void add(Meeting calls, std::uint64_t round);

  // Oldest first.
  [[nodiscard]] const std::vector<Parting>& all() const { return partings_; }

 private:
  std::vector<Parting> partings_;
};

}  // namespace ranksim::model
