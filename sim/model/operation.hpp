#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "sim/model/call.hpp"
#include "sim/model/invariant.hpp"

namespace ranksim::model {

using Ticket = std::uint64_t;  // names what a rank can wait for; 0 names nothing
using QueueId = std::uint64_t;

// The queue of all calls under the nccl rules. Under gloo, a group's queue has the group's id.
inline constexpr QueueId kDeviceQueue = QueueId{1} << 32;

// The queues from here up each hold one launch on a CUDA stream.
inline constexpr QueueId kStreamQueues = QueueId{1} << 48;

[[nodiscard]] constexpr bool is_on_device(QueueId queue) {
  return queue == kDeviceQueue || queue >= kStreamQueues;
}

// For a call on a stream, the earlier calls that it must come after. Unset for any other.
using Follows = std::optional<std::vector<Ticket>>;

struct Launch;

// A call on its way through the World.
struct Operation {
  const Call* call = nullptr;
  Port port;
  Launch* launch = nullptr;  // null when its rank simply blocks in it
  Rank rank = 0;
  bool started = false;  // it is at the head of its queue, where peers can meet it
  bool done = false;
  bool follows_in_group = false;  // it was grouped with an earlier collective of its communicator
  int sender = -1;                // of a recv that is done, as a member
};

// A call that its rank did not block in. It works on copies, and the caller's memory is written
// only when the rank waits: as late as the contract allows, and the same under every schedule.
struct PendingCall {
  Operation operation;
  Call call;
  Buffers buffers;  // the caller's; empty once the caller has let go of them
  QueueId queue = 0;
  std::uint64_t position = 0;  // in its queue; calls that progress together share one
  std::vector<Ticket> follows;
  std::vector<std::byte> input;
  std::vector<std::byte> output;
  std::uint64_t input_checksum = 0;
  std::uint64_t output_checksum = 0;
  bool may_race = false;  // the user has allowed a race on its buffers
};

// One entry of a queue: a call, or a group of calls. Its sends and receives all start when it
// reaches the head, and its collectives start one after another.
struct Launch {
  Ticket ticket = 0;
  std::vector<std::unique_ptr<PendingCall>> calls;
  std::size_t unfinished = 0;
  std::size_t next_collective = 0;  // where to look for it in `calls`
  Launch* before = nullptr;         // its neighbours in the queue
  Launch* after = nullptr;
  std::size_t awaited = 0;         // of the launches that its calls follow, those not yet done
  std::vector<Launch*> followers;  // that wait for this one
};

}  // namespace ranksim::model
