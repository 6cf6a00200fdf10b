#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "sim/model/chooser.hpp"
#include "sim/model/operation.hpp"

namespace ranksim::model {

// Started sends and receives that have no partner yet. They pair first in, first out, by group,
// sender and receiver, and under the gloo rules by tag.
class Mailbox {
 public:
  explicit Mailbox(Chooser& chooser) : chooser_(chooser) {}

  // Returns the partner and takes it out, or else keeps the operation and returns null.
  Operation* match(Operation& operation, Rules rules);

  // Returns false if it has met its partner.
  bool withdraw(const Operation& operation);

  [[nodiscard]] std::vector<const Operation*> unmatched() const;

 private:
  using Channel = std::tuple<GroupId, int, int, int>;  // group, receiver, tag, sender

  struct Waiting {
    Operation* operation;
    std::uint64_t serial;
  };
  using Box = std::multimap<Channel, Waiting>;

  [[nodiscard]] static Channel channel_of(const Call& call, Rules rules);
  Box::iterator find_recv(const Channel& channel);
  Box::iterator find_send(const Channel& channel);

  Chooser& chooser_;
  std::uint64_t kept_ = 0;
  Box sends_;
  Box recvs_;
};

}  // namespace ranksim::model
