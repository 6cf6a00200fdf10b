// The life of communicators. Their calls are in launches.cpp.

#include "sim/program/communicators.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/model/sides.hpp"

namespace ranksim::program {

Response Communicators::serve(const Asked& asked) {
  using Verb = DeviceStep::Verb;
  const DeviceStep& step = asked.step;
  Bracket& bracket = brackets_[asked.thread];
  switch (step.verb) {
    case Verb::unique_id: return Answer{.number = static_cast<std::int64_t>(machine_.new_handle())};
    case Verb::init:
      if (step.signature.peer < 0 || step.signature.peer >= step.value)
        return machine_.refuse(asked, step.device,
                               fmt::format("as rank {} of {}", step.signature.peer, step.value));
      return init(asked, step.id, static_cast<int>(step.value), step.signature.peer,
                  {step.device, step.blocks});
    case Verb::group_start:
      if (bracket.depth++ == 0) bracket = {1, step.device, asked.stack, {}, {}};
      return Answer{.number = 1};
    case Verb::group_end:
      if (bracket.depth == 0)
        return machine_.refuse(asked, step.device, "with no ncclGroupStart before it");
      --bracket.depth;
      return end_step(asked, 1);
    default: break;
  }
  const auto found = comms_.find(step.handle);
  if (found == comms_.end() || found->second.destroyed)
    return machine_.refuse(asked, step.device,
                           "with a communicator that does not exist, or has been destroyed");
  return serve_on(asked, found->second);
}

Response Communicators::serve_on(const Asked& asked, Comm& comm) {
  using Verb = DeviceStep::Verb;
  const DeviceStep& step = asked.step;
  if (step.verb == Verb::poll_comm) return poll(asked, comm);
  if (step.verb == Verb::destroy) return leave(asked, comm);
  if (!comm.group ||
      (step.verb != Verb::describe && comm.in_progress && !comm.in_progress->empty()))
    return machine_.refuse(asked, comm.device,
                           "on a communicator that is not ready: end its group, and poll "
                           "ncclCommGetAsyncError if it does not block");
  if (step.verb == Verb::describe) {
    const std::array facts{static_cast<int>(group_of(comm).ranks.size()), comm.member, comm.device};
    return Answer{.number = 1 + facts.at(static_cast<std::size_t>(step.value))};
  }
  if (step.verb == Verb::create_op) return create_op(asked);
  if (step.verb == Verb::destroy_op) {
    if (scalars_.erase(static_cast<std::uint64_t>(step.value)) == 0)
      return machine_.refuse(asked, comm.device, "with an op that it has not made");
    return Answer{.number = 1};
  }
  if (comm.finalized)
    return machine_.refuse(asked, comm.device, "on a communicator that has been finalized");
  state_of(comm.device).driver = asked.thread;
  if (step.verb == Verb::finalize) return leave(asked, comm);
  if (step.verb == Verb::revoke) {
    comm.revoked = true;
    return machine_.await(
        asked, [last = comm.last] { return !last || last->done; }, {}, false);
  }
  if (comm.revoked && step.verb == Verb::call)
    return machine_.refuse(asked, comm.device, "on a communicator that has been revoked");
  if (step.verb == Verb::shrink) return shrink(asked, comm);
  return step.verb == Verb::split ? split(asked, comm) : hold_call(asked, comm);
}

Response Communicators::init(const Asked& asked, const std::string& key, int size, int member,
                             Comm comm) {
  const Rank device = comm.device;
  Gathering& gathering =
      gatherings_.try_emplace(key, Gathering{asked.step.name, size}).first->second;
  const auto disagree = [&](const std::string& what) {
    machine_.world().park(device, {FindingKind::group_mismatch,
                                   fmt::format("called {} {}", asked.step.name, what),
                                   {},
                                   asked.stack});
    return process::Pause{};
  };
  if (gathering.size != size)
    return disagree(fmt::format("for {} ranks, where another said {}", size, gathering.size));
  if (gathering.arrived.contains(member))
    return disagree(fmt::format("as rank {}, which is taken", member));
  for (const auto& [other, arrival] : gathering.arrived) {
    if (comms_.at(arrival.first).device == device)
      return machine_.refuse(
          asked, device,
          fmt::format("for two ranks on device {}: call cudaSetDevice first", device));
  }

  const std::uint64_t handle = machine_.new_handle();
  comm.member = member;
  const Comm& made = comms_.emplace(handle, std::move(comm)).first->second;
  state_of(device).driver = asked.thread;
  gathering.arrived[member] = {handle, asked.stack};
  if (static_cast<int>(gathering.arrived.size()) == size) {
    std::vector<Rank> ranks;
    for (const auto& [other, arrival] : gathering.arrived)
      ranks.push_back(comms_.at(arrival.first).device);
    std::string name = model::name_group(size == machine_.devices() ? "world" : "", ranks);
    if (const int times = ++names_[name]; times > 1) name += fmt::format("#{}", times);
    const model::GroupId group = machine_.world().add_group(ranks, name, Rules::nccl);
    for (const auto& [other, arrival] : gathering.arrived) comms_.at(arrival.first).group = group;
    gatherings_.erase(key);
  }
  brackets_[asked.thread].conditions.emplace_back(handle,
                                                  [&made] { return made.group.has_value(); });
  return end_step(asked, static_cast<std::int64_t>(handle));
}

Response Communicators::shrink(const Asked& asked, Comm& parent) {
  const std::set<int> gone(asked.step.numbers.begin(), asked.step.numbers.end());
  const auto size = static_cast<int>(group_of(parent).ranks.size());
  if (gone.empty() || *gone.begin() < 0 || *gone.rbegin() >= size || gone.contains(parent.member))
    return machine_.refuse(asked, parent.device,
                           "with no ranks to leave out, or a bad one, or itself");
  const auto before =
      static_cast<int>(std::distance(gone.begin(), gone.lower_bound(parent.member)));
  return init(asked, fmt::format("shrink {} {}", *parent.group, fmt::join(gone, ",")),
              size - static_cast<int>(gone.size()), parent.member - before,
              {parent.device, parent.blocks && asked.step.blocks});
}

// Finalizing waits for the peers. Destroying and aborting wait only for the rank's own calls, so a
// hang that the program would abort is still reported.
Response Communicators::leave(const Asked& asked, Comm& comm) {
  const bool destroys = asked.step.verb == DeviceStep::Verb::destroy;
  Condition peers_came = [] { return true; };
  if (comm.group) {
    const auto size = static_cast<int>(group_of(comm).ranks.size());
    Gathering& gathering =
        gatherings_
            .try_emplace(fmt::format("leave {}", *comm.group), Gathering{"ncclCommFinalize", size})
            .first->second;
    gathering.arrived.try_emplace(comm.member, asked.step.handle, destroys ? Stack() : asked.stack);
    if (!destroys)
      peers_came = [&gathering] {
        return static_cast<int>(gathering.arrived.size()) == gathering.size;
      };
  }
  comm.finalized = true;
  comm.destroyed = destroys;
  comm.blocks |= destroys;
  brackets_[asked.thread].conditions.emplace_back(
      asked.step.handle, [peers_came, last = comm.last, &streams = asked.context.streams] {
        if ((last && !last->done) || !peers_came()) return false;
        if (last) streams.learn(*last);
        return true;
      });
  return end_step(asked, 1);
}

Response Communicators::poll(const Asked& asked, Comm& comm) {
  const auto conditions = comm.in_progress;
  if (!conditions) return Answer{.number = 1};
  const auto hold = [conditions] {
    return std::all_of(conditions->begin(), conditions->end(),
                       [](const Condition& each) { return each(); });
  };
  return machine_.await(
      asked, hold, [conditions] { conditions->clear(); }, true);
}

Response Communicators::create_op(const Asked& asked) {
  const DeviceStep& step = asked.step;
  const std::size_t bytes = size_of(step.signature.dtype);
  const Rank device = comms_.at(step.handle).device;
  if (const auto problem = asked.context.memory.problem_with(
          "a scalar", step.from, bytes, step.value != 0 ? std::nullopt : std::optional(device)))
    return machine_.refuse(asked, device, "with " + *problem);
  const std::uint64_t handle = machine_.new_handle();
  scalars_[handle] = {step.handle, step.signature.dtype, step.from,
                      step.value != 0 ? asked.context.memory.read(step.from, bytes) : Bytes()};
  return Answer{.number = static_cast<std::int64_t>(handle)};
}

}  // namespace ranksim::program
