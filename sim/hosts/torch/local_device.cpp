#include "sim/hosts/torch/local_device.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/options/limits.hpp"

namespace ranksim::torch {
namespace {

using server::DeviceStep;
using Step = DeviceStep::Verb;

// Above the ids of the default streams. PyTorch reads a meaning into a handle's low bits.
constexpr std::uint64_t kHandleStep = 128;
static_assert(kHandleStep > options::kMostGpus);

// A real host cannot get further ahead of a stream than about a thousand launches either.
constexpr std::size_t kLongestBacklog = 4096;

// The server holds copies for each of them.
constexpr std::size_t kMostPendingCalls = 256;

// PyTorch's allocator asks about events all the time. If it were told that they are done, its luck
// would hide races. So an event is done only when the host has waited for it, or plainly polls: it
// has asked this often, or this often with no launch between.
constexpr std::size_t kQueriesToBePolling = 4096;
constexpr std::size_t kIdleQueriesToBePolling = 32;

bool share_memory(const model::Streams::Work& one, const model::Streams::Work& other) {
  return std::ranges::any_of(one.accesses, [&](const auto& access) {
    return std::ranges::any_of(other.accesses,
                               [&](const auto& each) { return access.conflicts_with(each); });
  });
}

}  // namespace

thread_local bool LocalDevice::is_polling = false;

model::StreamId LocalDevice::stream_id(int device, std::uint64_t handle) {
  return handle < kHandleStep ? static_cast<model::StreamId>(device) : handle;
}

void LocalDevice::ensure_stream(model::StreamId stream) {
  if (stream < kHandleStep)
    streams_.create(stream, static_cast<model::Rank>(stream), Streams::Kind::legacy);
}

LocalDevice::Launched LocalDevice::launch(model::StreamId stream, Accesses accesses) {
  limit_backlog(stream);
  const std::lock_guard lock(mutex_);
  ++launches_;
  if (watched_.contains(stream)) {
    for (Streams::Access& access : accesses) access.excuses_reuse = false;
  }
  Launched launched{std::make_shared<Streams::Work>(Streams::Work{std::move(accesses)}), {}, {}};
  static_cast<void>(streams_.enqueue(launched.work, {stream}, [&](const Streams::Race& race) {
    const bool is_one_tensor =
        race.earlier.allocation != 0 && race.earlier.allocation == race.later.allocation;
    if (launched.races.empty() &&
        (is_one_tensor || !race.earlier.excuses_reuse || !race.later.excuses_reuse))
      launched.races.push_back(race);
    return true;
  }));
  streams_.advance();
  std::size_t left = pending_.size();
  for (const auto& [ticket, call] : pending_) {
    const bool is_too_old = left-- > kMostPendingCalls && launched.work->comes_after(*call.work);
    if (!call.is_forgone && (is_too_old || share_memory(*call.work, *launched.work)))
      launched.needs.push_back(ticket);
  }
  return launched;
}

void LocalDevice::watch_reuse_on(model::StreamId stream) {
  const std::lock_guard lock(mutex_);
  watched_.insert(stream);
}

void LocalDevice::limit_backlog(model::StreamId stream) {
  std::unique_lock lock(mutex_);
  ensure_stream(stream);
  const auto& backlog = streams_.backlog_of(stream);
  if (backlog.size() < 2 * kLongestBacklog) return;
  const Streams::Handle old = backlog[backlog.size() - kLongestBacklog];
  lock.unlock();
  await(old, false);
}

LocalDevice::Streams::Handle LocalDevice::mark(model::StreamId stream, Streams::Handle also) {
  const std::lock_guard lock(mutex_);
  ensure_stream(stream);
  Streams::Handle work = streams_.mark({stream}, std::move(also));
  streams_.advance();
  return work;
}

bool LocalDevice::await(const Streams::Handle& work, bool polls) {
  const Tickets tickets = followed_by(work);
  if (!tickets.empty() && !host_.wait(tickets, polls)) return false;
  const std::lock_guard lock(mutex_);
  streams_.learn(*work);
  return true;
}

LocalDevice::Tickets LocalDevice::followed_by(const Streams::Handle& work) {
  const std::lock_guard lock(mutex_);
  std::map<model::StreamId, model::Ticket> last;
  for (const auto& [ticket, call] : pending_) {
    if (work->comes_after(*call.work)) last[call.work->stream] = ticket;
  }
  Tickets tickets;
  for (const auto& [stream, ticket] : last) tickets.push_back(ticket);
  std::ranges::sort(tickets);
  return tickets;
}

void LocalDevice::add_call(model::Ticket ticket, Streams::Handle work) {
  const std::lock_guard lock(mutex_);
  pending_.emplace(ticket, Pending{std::move(work)});
}

void LocalDevice::settle(model::Ticket ticket) {
  const std::lock_guard lock(mutex_);
  pending_.erase(ticket);
}

void LocalDevice::forgo(model::Ticket ticket) {
  const std::lock_guard lock(mutex_);
  for (auto [call, end] = pending_.equal_range(ticket); call != end; ++call)
    call->second.is_forgone = true;
}

bool LocalDevice::knows(const Streams::Handle& work) {
  const std::lock_guard lock(mutex_);
  return streams_.knows(*work);
}

void LocalDevice::reset() {
  const std::lock_guard lock(mutex_);
  pending_.clear();
  for (int device = 0; device < count_; ++device) {
    const Streams::Handle end = streams_.end_of(streams_.busy_streams_on(device));
    streams_.advance();
    streams_.learn(*end);
  }
}

const LocalDevice::Allocation* LocalDevice::allocation_at(std::uintptr_t address) const {
  const auto found = allocations_.lower_bound(address);
  const bool holds = found != allocations_.end() && address < found->first + found->second.bytes;
  return holds ? &found->second : nullptr;
}

std::int64_t LocalDevice::keep_books(const DeviceStep& step) {
  const std::lock_guard lock(mutex_);
  if (step.verb == Step::allocate) allocations_[step.to] = {step.bytes, step.memory, step.device};
  if (step.verb == Step::release) allocations_.erase(step.to);
  if (step.verb == Step::destroy_event) events_.erase(step.handle);
  if (step.verb == Step::locate) {
    const Allocation* const found = allocation_at(step.to);
    return found == nullptr ? 1 : DeviceStep::place_of(found->memory, found->device);
  }
  const std::uint64_t handle = handles_ += kHandleStep;
  if (step.verb == Step::create_stream) {
    streams_.create(handle, step.device,
                    step.value != 0 ? Streams::Kind::non_blocking : Streams::Kind::blocking);
  }
  return static_cast<std::int64_t>(handle);
}

std::int64_t LocalDevice::copy_or_fill(const DeviceStep& step) {
  Accesses accesses;
  bool blocks = step.blocks;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [address, writes] : {std::pair(step.from, false), std::pair(step.to, true)}) {
      const Allocation* const found = allocation_at(address);
      blocks |= writes && found == nullptr;
      if (found != nullptr && found->memory != DeviceStep::Memory::pinned)
        accesses.push_back({address, step.bytes, writes, {}});
    }
  }
  if (blocks) await(mark(stream_id(step.device, step.stream)), false);
  host_.launch(step, std::move(accesses));
  auto* const to = reinterpret_cast<void*>(step.to);
  if (step.verb == Step::fill) {
    std::memset(to, static_cast<int>(step.value), step.bytes);
  } else {
    std::memmove(to, reinterpret_cast<const void*>(step.from), step.bytes);
  }
  return 1;
}

bool LocalDevice::await_event(const DeviceStep& step) {
  std::unique_lock lock(mutex_);
  Event& event = events_[step.handle];
  const Streams::Handle work = event.recorded;
  if (!work || streams_.knows(*work)) return true;
  if (std::exchange(event.asked_at_launch, launches_) != launches_) event.idle_queries = 0;
  if (step.is_poll() && !is_polling && ++event.queries < kQueriesToBePolling &&
      ++event.idle_queries < kIdleQueriesToBePolling)
    return false;
  lock.unlock();
  return await(work, step.is_poll());
}

bool LocalDevice::await_streams(const DeviceStep& step) {
  std::unique_lock lock(mutex_);
  const model::StreamId own = stream_id(step.device, step.stream);
  ensure_stream(own);
  const Streams::Handle end = streams_.end_of(
      step.verb == Step::sync_device ? streams_.busy_streams_on(step.device) : std::vector{own});
  streams_.advance();
  lock.unlock();
  return await(end, step.is_poll());
}

std::int64_t LocalDevice::serve(const DeviceStep& step) {
  switch (step.verb) {
    case Step::count_devices: return count_;
    case Step::allocate:
    case Step::release:
    case Step::locate:
    case Step::create_stream:
    case Step::destroy_stream:
    case Step::create_event:
    case Step::destroy_event: return keep_books(step);
    case Step::copy:
    case Step::fill: return copy_or_fill(step);
    case Step::record_event: {
      Streams::Handle work = mark(stream_id(step.device, step.stream));
      const std::lock_guard lock(mutex_);
      events_[step.handle] = {std::move(work)};
      return 1;
    }
    case Step::wait_for_event: {
      std::unique_lock lock(mutex_);
      Streams::Handle work = events_[step.handle].recorded;
      lock.unlock();
      mark(stream_id(step.device, step.stream), std::move(work));
      return 1;
    }
    case Step::sync_event: return await_event(step) ? 1 : 0;
    case Step::sync_stream:
    case Step::sync_device: return await_streams(step) ? 1 : 0;
    default: return host_.serve_other(step);
  }
}

}  // namespace ranksim::torch
