#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "sim/hosts/server/device_step.hpp"
#include "sim/model/operation.hpp"
#include "sim/model/order/streams.hpp"

namespace ranksim::torch {

// The GPUs of one PyTorch rank, which live in its own process because its kernels are many. A
// kernel runs when it is launched, so the only work that is ever unfinished is a call to the
// server. Any thread may use it.
class LocalDevice {
 public:
  using Streams = model::Streams;
  using Tickets = std::vector<model::Ticket>;
  using Accesses = std::vector<Streams::Access>;

  // The rank's side. No lock is held while these run.
  struct Host {
    // Returns whether the calls are settled, which a poll need not bring about.
    std::function<bool(const Tickets& tickets, bool polls)> wait;

    // Launches a copy or a fill, which is made when this returns.
    std::function<void(const server::DeviceStep& step, Accesses accesses)> launch;

    // For a step that is not the runtime's, or not modelled.
    std::function<std::int64_t(const server::DeviceStep& step)> serve_other;
  };

  struct Launched {
    Streams::Handle work;
    Tickets needs;  // calls that must be settled before it uses its memory
    std::vector<Streams::Race> races;
  };

  explicit LocalDevice(Host host) : host_(std::move(host)) {}

  // A stream by its handle, which is 0 for the device's default one.
  [[nodiscard]] static model::StreamId stream_id(int device, std::uint64_t handle);

  void set_count(int devices) { count_ = devices; }

  std::int64_t serve(const server::DeviceStep& step);

  [[nodiscard]] Launched launch(model::StreamId stream, Accesses accesses);

  // For a stream of the user's own. Between PyTorch's, kernels that meet in a block which the
  // allocator has given out again are left alone, since the user could do nothing about it.
  void watch_reuse_on(model::StreamId stream);

  // A point in the stream, which also waits for `also`.
  Streams::Handle mark(model::StreamId stream, Streams::Handle also = {});

  // The host waits until the work is done. Returns false only for a poll.
  bool await(const Streams::Handle& work, bool polls);

  // The last unsettled call on each stream that the work comes after.
  [[nodiscard]] Tickets followed_by(const Streams::Handle& work);

  void add_call(model::Ticket ticket, Streams::Handle work);
  void settle(model::Ticket ticket);
  void forgo(model::Ticket ticket);  // no kernel waits for it any more

  [[nodiscard]] bool knows(const Streams::Handle& work);

  // Drops the calls of a run that is over.
  void reset();

  // Whether this thread's questions about events are the program's own.
  static thread_local bool is_polling;

 private:
  struct Pending {
    Streams::Handle work;
    bool is_forgone = false;
  };

  struct Event {
    Streams::Handle recorded;
    std::size_t queries = 0;
    std::size_t idle_queries = 0;
    std::uint64_t asked_at_launch = 0;
  };

  struct Allocation {
    std::size_t bytes;
    server::DeviceStep::Memory memory;
    int device;
  };

  void ensure_stream(model::StreamId stream);
  void limit_backlog(model::StreamId stream);
  [[nodiscard]] const Allocation* allocation_at(std::uintptr_t address) const;
  std::int64_t keep_books(const server::DeviceStep& step);
  std::int64_t copy_or_fill(const server::DeviceStep& step);
  bool await_event(const server::DeviceStep& step);
  bool await_streams(const server::DeviceStep& step);

  Host host_;
  int count_ = 0;
  std::mutex mutex_;
  Streams streams_;
  std::multimap<model::Ticket, Pending> pending_;
  std::map<std::uint64_t, Event> events_;
  std::map<std::uintptr_t, Allocation, std::greater<>> allocations_;
  std::set<model::StreamId> watched_;
  std::uint64_t handles_ = 0;
  std::uint64_t launches_ = 0;
};

}  // namespace ranksim::torch
