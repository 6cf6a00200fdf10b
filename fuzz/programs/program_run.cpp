#include <functional>
#include <numeric>
#include <optional>

#include "fuzz/programs/program.hpp"

namespace ranksim::fuzz {
namespace {

using model::CallKind;
using Mode = Program::Mode;
using Step = Program::Step;

struct StepBuffers {
  Tensor in;
  Tensor out;
  bool has_output = true;
};

StepBuffers make_buffers(const Step& step, const Comm& group, int rank) {
  const std::size_t all = step.count * static_cast<std::size_t>(group.size());
  const bool root = step.peer == group.rank();
  std::size_t in = step.count;
  std::size_t out = step.count;
  switch (step.kind) {
    case CallKind::reduce_scatter: in = all; break;
    case CallKind::all_gather: out = all; break;
    case CallKind::gather: out = root ? all : 0; break;
    case CallKind::scatter: in = root ? all : 0; break;
    case CallKind::all_to_all: in = out = all; break;
    case CallKind::send:
    case CallKind::barrier: out = 0; break;
    default: break;
  }
  if (step.kind == CallKind::all_to_all && !step.splits.send.empty()) {
    in = std::accumulate(step.splits.send.begin(), step.splits.send.end(), std::size_t{0});
    out = std::accumulate(step.splits.recv.begin(), step.splits.recv.end(), std::size_t{0});
  }
  StepBuffers buffers{Tensor::zeros({in}, step.dtype), Tensor::zeros({out}, step.dtype)};
  for (std::size_t i = 0; i < in; ++i) buffers.in.set(i, input_value(step, rank, i));
  if (step.kind == CallKind::reduce || step.kind == CallKind::broadcast) buffers.out = buffers.in;
  buffers.has_output = step.kind != CallKind::reduce || root;
  return buffers;
}

// `Caller` is Comm or AsyncComm.
template <class Caller>
auto make_call(Caller caller, const Step& step, StepBuffers& buffers) {
  using Return = decltype(caller.barrier());
  const Tensor& in = buffers.in;
  Tensor& out = buffers.out;
  const Reduction op = step.op == Op::premul_sum ? premul_sum(caller.rank() % 2) : step.op;
  switch (step.kind) {
    case CallKind::all_reduce: return caller.all_reduce(in, out, op);
    case CallKind::reduce: return caller.reduce(out, step.peer, op);
    case CallKind::reduce_scatter: return caller.reduce_scatter(in, out, op);
    case CallKind::broadcast: return caller.broadcast(out, step.peer);
    case CallKind::all_gather: return caller.all_gather(in, out);
    case CallKind::gather: return caller.gather(in, out, step.peer);
    case CallKind::scatter: return caller.scatter(in, out, step.peer);
    case CallKind::all_to_all:
      return step.splits.send.empty() ? caller.all_to_all(in, out)
                                      : caller.all_to_all(in, out, step.splits);
    case CallKind::send: return caller.send(in, {step.peer, step.id});
    case CallKind::recv: return static_cast<Return>(caller.recv(out, {step.peer, step.id}));
    default: return caller.barrier();
  }
}

}  // namespace

std::vector<Tensor> run_program(Comm& comm, const Program& program) {
  std::vector<std::optional<Comm>> groups{comm};
  for (const auto& members : std::span(program.groups).subspan(1))
    groups.push_back(comm.new_group(members));

  const std::vector<Step>& steps = program.steps[static_cast<std::size_t>(comm.rank())];
  std::vector<StepBuffers> buffers;
  buffers.reserve(steps.size());
  for (const Step& step : steps)
    buffers.push_back(make_buffers(step, groups[step.group].value(), comm.rank()));

  std::vector<Work> pending;
  for (std::size_t next = 0; next < steps.size();) {
    const Step& first = steps[next];
    const auto call_next = [&](auto view) {
      const std::size_t i = next++;
      return make_call(view(groups[steps[i].group].value()), steps[i], buffers[i]);
    };
    if (first.mode == Mode::async) {
      pending.push_back(call_next([](const Comm& group) { return group.async(); }));
    } else if (first.mode == Mode::blocking) {
      call_next(std::identity());
    } else {
      comm.grouped([&] {
        while (next < steps.size() && steps[next].bracket == first.bracket)
          call_next(std::identity());
      });
    }
  }
  for (Work& work : pending) work.wait();

  std::vector<Tensor> outputs;
  outputs.reserve(buffers.size());
  for (StepBuffers& each : buffers)
    outputs.push_back(each.has_output ? std::move(each.out) : Tensor::zeros({0}));
  return outputs;
}

}  // namespace ranksim::fuzz
