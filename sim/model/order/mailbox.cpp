#include "sim/model/order/mailbox.hpp"

#include <climits>
#include <iterator>

namespace ranksim::model {
namespace {

template <class Box, class Channel>
auto oldest_in(Box& box, const Channel& channel) {
  const auto found = box.lower_bound(channel);
  return found != box.end() && found->first == channel ? found : box.end();
}

template <class Channel>
Channel with_sender(Channel channel, int sender) {
  std::get<3>(channel) = sender;
  return channel;
}

}  // namespace

Mailbox::Channel Mailbox::channel_of(const Call& call, Rules rules) {
  const int tag = call.tag_under(rules);
  if (call.kind == CallKind::send) return {call.group, call.peer, tag, call.member};
  return {call.group, call.member, tag, call.peer};
}

Mailbox::Box::iterator Mailbox::find_recv(const Channel& channel) {
  const auto named = oldest_in(recvs_, channel);
  const auto any = oldest_in(recvs_, with_sender(channel, kAnyMember));
  if (named == recvs_.end() || any == recvs_.end()) return named == recvs_.end() ? any : named;
  return any->second.serial < named->second.serial ? any : named;
}

Mailbox::Box::iterator Mailbox::find_send(const Channel& channel) {
  if (std::get<3>(channel) != kAnyMember) return oldest_in(sends_, channel);
  const auto first = sends_.lower_bound(channel);
  const auto end = sends_.lower_bound(with_sender(channel, INT_MAX));
  if (first == end) return sends_.end();
  const int lowest = std::get<3>(first->first);
  const int highest = std::get<3>(std::prev(end)->first);
  const auto step = static_cast<int>(
      chooser_.pick(Chooser::Question::sender, static_cast<std::size_t>(highest - lowest) + 1));
  return sends_.lower_bound(with_sender(channel, lowest + step));
}

Operation* Mailbox::match(Operation& operation, Rules rules) {
  invariant(operation.started && !operation.done, "a message is paired once, after its start");
  const bool sending = operation.call->kind == CallKind::send;
  const Channel channel = channel_of(*operation.call, rules);
  Box& partners = sending ? recvs_ : sends_;
  const auto found = sending ? find_recv(channel) : find_send(channel);
  if (found == partners.end()) {
    (sending ? sends_ : recvs_).emplace(channel, Waiting{&operation, kept_++});
    return nullptr;
  }
  Operation* const partner = found->second.operation;
  partners.erase(found);
  return partner;
}

bool Mailbox::withdraw(const Operation& operation) {
  return std::erase_if(operation.call->kind == CallKind::send ? sends_ : recvs_,
                       [&](const auto& entry) { return entry.second.operation == &operation; }) !=
         0;
}

std::vector<const Operation*> Mailbox::unmatched() const {
  std::vector<const Operation*> all;
  for (const Box* box : {&sends_, &recvs_}) {
    for (const auto& [channel, waiting] : *box) all.push_back(waiting.operation);
  }
  return all;
}

}  // namespace ranksim::model
