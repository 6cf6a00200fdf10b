// Raw Gloo, driven as PyTorch's ProcessGroupGloo drives it: each group's collectives run in order
// on other threads, and messages stand outside that order.

#include "real/library.hpp"

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/alltoallv.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/common/error.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/scatter.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <future>
#include <memory>
#include <utility>

#include "real/gloo/reductions.hpp"

namespace ranksim::real {
namespace {

using model::CallKind;
using Context = std::shared_ptr<gloo::Context>;

// The watchdog is the one to decide what a hang is.
constexpr std::chrono::hours kNoTimeout(24 * 20);

class GlooStore final : public gloo::rendezvous::Store {
 public:
  GlooStore(const Connection& connection, const std::string& group)
      : connection_(connection), prefix_(connection.prefix + group + "-") {}

  void set(const std::string& key, const std::vector<char>& data) override {
    connection_.store.set(prefix_ + key, {data.data(), data.size()});
  }

  std::vector<char> get(const std::string& key) override {
    const std::string value = connection_.store.get(prefix_ + key, connection_.between_polls);
    return {value.begin(), value.end()};
  }

  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  const Connection& connection_;
  std::string prefix_;
};

// Gloo takes element sizes from pointer types, and takes no const pointers. It never sees null.
template <class Word>
void run_collective(const Context& context, const Job& job, std::uint32_t tag) {
  const model::Call& call = job.call;
  Word nothing = 0;
  Word* const in = job.buffers.send_bytes == 0
                       ? &nothing
                       : reinterpret_cast<Word*>(const_cast<std::byte*>(job.buffers.send));
  Word* const out =
      job.buffers.recv_bytes == 0 ? &nothing : reinterpret_cast<Word*>(job.buffers.recv);
  const std::size_t all = call.count * static_cast<std::size_t>(context->size);
  const bool root = call.peer == context->rank;
  const auto run = [&]<class Options>(Options options, auto fill, auto collective) {
    options.setTag(tag);
    fill(options);
    collective(options);
  };
  const auto reduces = [&](auto& options) {
    if (in != out) std::copy_n(in, call.count, out);
    options.setOutput(out, call.count);
    options.setReduceFunction(gloo_reduction(call.dtype, call.op));
  };

  // Gloo refuses empty buffers, and a call on nothing still takes its turn.
  const bool empty = call.count == 0 && !call.extra().has_splits;
  switch (empty ? CallKind::barrier : call.kind) {
    case CallKind::all_reduce:
      run(gloo::AllreduceOptions(context), reduces, gloo::allreduce);
      break;
    case CallKind::reduce:
      run(
          gloo::ReduceOptions(context),
          [&](auto& options) {
            options.setRoot(call.peer);
            reduces(options);
          },
          gloo::reduce);
      break;
    case CallKind::broadcast:
      run(
          gloo::BroadcastOptions(context),
          [&](auto& options) {
            options.setRoot(call.peer);
            options.setOutput(root ? in : out, call.count);
          },
          gloo::broadcast);
      break;
    case CallKind::all_gather:
      run(
          gloo::AllgatherOptions(context),
          [&](auto& options) {
            std::memmove(out + call.count * static_cast<std::size_t>(context->rank), in,
                         call.bytes());
            options.setOutput(out, all);
          },
          gloo::allgather);
      break;
    case CallKind::gather: {
      std::vector<Word> mine(in, in + call.count);  // it copies with memcpy, also in place
      run(
          gloo::GatherOptions(context),
          [&](auto& options) {
            options.setRoot(call.peer);
            options.setInput(mine.data(), call.count);
            if (root) options.setOutput(out, all);
          },
          gloo::gather);
      break;
    }
    case CallKind::scatter: {
      std::vector<Word> mine(call.count);
      run(
          gloo::ScatterOptions(context),
          [&](auto& options) {
            std::vector<Word*> blocks;
            for (std::size_t at = 0; root && at < all; at += call.count) blocks.push_back(in + at);
            options.setRoot(call.peer);
            if (root) options.setInputs(blocks, call.count);
            options.setOutput(mine.data(), call.count);
          },
          gloo::scatter);
      std::copy(mine.begin(), mine.end(), out);
      break;
    }
    case CallKind::all_to_all:
      if (const model::CallExtras& extras = call.extra(); extras.has_splits) {
        run(
            gloo::AlltoallvOptions(context),
            [&](auto& options) {
              options.setInput(in, std::vector<std::int64_t>(extras.send_splits.begin(),
                                                             extras.send_splits.end()));
              options.setOutput(out, std::vector<std::int64_t>(extras.recv_splits.begin(),
                                                               extras.recv_splits.end()));
            },
            gloo::alltoallv);
      } else {
        run(
            gloo::AlltoallOptions(context),
            [&](auto& options) {
              options.setInput(in, call.count);
              options.setOutput(out, call.count);
            },
            gloo::alltoall);
      }
      break;
    default:
      run(
          gloo::BarrierOptions(context), [](auto&) {}, gloo::barrier);
  }
  if (call.op == Op::avg && (call.kind == CallKind::all_reduce || root)) {
    gloo_divide(call.dtype, job.buffers.recv, call.count, context->size);
  }
}

class GlooRequest final : public Request {
 public:
  bool is_done() override {
    for (; finished_ < parts.size(); ++finished_) {
      if (parts[finished_].wait_for(std::chrono::milliseconds(1)) != std::future_status::ready)
        return false;
      source_ = parts[finished_].get();
    }
    return true;
  }

  [[nodiscard]] int source() const override { return source_; }

  std::vector<std::shared_future<int>> parts;

 private:
  std::size_t finished_ = 0;
  int source_ = -1;
};

class GlooLibrary final : public Library {
 public:
  explicit GlooLibrary(const Connection& connection) : connection_(connection) {
    gloo::transport::tcp::attr address("127.0.0.1");
    if (const char* const interface = std::getenv("GLOO_SOCKET_IFNAME");
        connection.spans_machines) {
      address.hostname.clear();  // Gloo then takes the machine's name
      if (interface != nullptr) address.iface = interface;
    }
    device_ = gloo::transport::tcp::CreateDevice(address);
  }

  void make_group(const NewGroup& group) override {
    if (group.member < 0) return;
    const auto context = std::make_shared<gloo::rendezvous::Context>(group.member, group.size);
    context->setTimeout(kNoTimeout);
    connect(*context, std::make_shared<GlooStore>(connection_, group.name));
    groups_.push_back({context, 0, {}});
  }

  std::unique_ptr<Request> start(std::span<const Job> jobs) override {
    auto request = std::make_unique<GlooRequest>();
    for (const Job& job : jobs) {
      if (job.call.kind == CallKind::reduce_scatter)
        throw Unsupported("raw Gloo has no reduce_scatter");
    }
    for (const Job& job : jobs) {
      Group& group = groups_[job.call.group];
      request->parts.push_back(model::is_p2p(job.call.kind) ? start_message(group, job)
                                                            : start_collective(group, job));
    }
    return request;
  }

  [[nodiscard]] bool blames_peer(const std::exception_ptr& error) const override try {
    std::rethrow_exception(error);
  } catch (const gloo::IoException&) {
    return true;
  } catch (...) {
    return false;
  }

 private:
  struct Group {
    Context context;
    std::uint32_t collectives;
    std::shared_future<int> last;
  };

  // Later releases keep the store.
  template <class Mesh>
  void connect(Mesh& mesh, const std::shared_ptr<GlooStore>& store) {
    if constexpr (requires { mesh.connectFullMesh(store, device_); }) {
      mesh.connectFullMesh(store, device_);
    } else {
      mesh.connectFullMesh(*store, device_);
    }
  }

  static std::shared_future<int> start_collective(Group& group, const Job& job) {
    auto run = [context = group.context, job, tag = group.collectives++,
                before = group.last]() mutable {
      if (before.valid()) std::exchange(before, {}).get();
      switch (size_of(job.call.dtype)) {
        case 1: run_collective<std::uint8_t>(context, job, tag); break;
        case 2: run_collective<std::uint16_t>(context, job, tag); break;
        case 4: run_collective<std::uint32_t>(context, job, tag); break;
        default: run_collective<std::uint64_t>(context, job, tag);
      }
      return -1;
    };
    return group.last = std::async(std::launch::async, std::move(run)).share();
  }

  // Posted here, in the caller's order, and waited for on a thread: Gloo has no way to poll.
  static std::shared_future<int> start_message(const Group& group, const Job& job) {
    static std::byte nothing;
    const model::Call& call = job.call;
    const bool sending = call.kind == CallKind::send;
    std::byte* const data = sending ? const_cast<std::byte*>(job.buffers.send) : job.buffers.recv;
    std::shared_ptr buffer =
        group.context->createUnboundBuffer(call.count == 0 ? &nothing : data, call.bytes());
    const auto slot = static_cast<std::uint64_t>(call.tag);
    if (sending) {
      buffer->send(call.peer, slot);
    } else if (call.peer != model::kAnyMember) {
      buffer->recv(call.peer, slot);
    } else {
      std::vector<int> others;
      for (int member = 0; member < group.context->size; ++member) {
        if (member != call.member) others.push_back(member);
      }
      buffer->recv(others, slot);
    }
    return std::async(std::launch::async,
                      [buffer, sending] {
                        int peer = -1;
                        sending ? buffer->waitSend(&peer) : buffer->waitRecv(&peer);
                        return peer;
                      })
        .share();
  }

  const Connection& connection_;
  std::shared_ptr<gloo::transport::Device> device_;
  std::vector<Group> groups_;
};

}  // namespace

const Driver& gloo_driver() {
  static const Driver kDriver{
      .rules = Rules::gloo,
      .list_devices = [] { return std::vector<std::string>(); },
      .connect =
          [](const Connection& connection, std::unique_ptr<Library>& library) {
            library = std::make_unique<GlooLibrary>(connection);
            library->make_group({model::kWorldGroup, 0, connection.rank, connection.size, "w"});
          },
      .abort_grace_s = 1};
  return kDriver;
}

}  // namespace ranksim::real
