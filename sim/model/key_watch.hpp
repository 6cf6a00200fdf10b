#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sim/model/agreement.hpp"

namespace ranksim::model {

// Follows the keys in the code that calls a group's collectives, to find values that were crossed
// although their calls look alike. The calling line counts as one more key.
//
// Keys that differ between members are fine in themselves: each may pass its own name around.
class KeyWatch {
 public:
  enum class Evidence : std::uint8_t {
    none,
    differ,   // members file one result under different keys
    crossed,  // members went through the same keys in different orders
    proven,   // and those keys chose the values
  };

  struct Clash {
    Evidence evidence = Evidence::none;
    std::uint64_t round = 0;         // in which the keys first differed
    std::vector<Call> calls;         // of that round, by member
    std::vector<std::string> texts;  // by member
  };

  // For each collective whose calls agree, before its data moves.
  void add(Meeting calls, std::span<const Port> ports, std::uint64_t round);

  // The earliest of those with the strongest evidence.
  [[nodiscard]] std::optional<Clash> worst() const;

 private:
  // The meetings from the first in which a slot's texts differ until every member has had the same.
  struct Stretch {
    Clash first;
    std::map<std::pair<std::size_t, std::string>, int> balance;  // against member 0
    bool all_bind = true;      // each key picked its value, or had the result filed under it
    bool all_lopsided = true;  // in each, some member may have given nothing
  };

  struct Track {
    bool agreed = false;
    bool stores = false;
    bool literal = false;
    std::optional<Stretch> open;
  };

  void note(Clash clash, Evidence evidence);
  void follow(Track& track, std::span<const Key* const> keys, Meeting calls, bool lopsided,
              std::uint64_t round);

  std::map<std::pair<std::string, int>, Track> tracks_;  // by slot and root
  std::optional<Clash> crossed_;
};

}  // namespace ranksim::model
