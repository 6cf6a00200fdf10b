// Turns Comm's typed calls into the model's plain ones. It judges none of them.

#include "ranksim/comm.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "ranksim/error.hpp"
#include "sim/scenario/backend.hpp"

namespace ranksim {
namespace {

using detail::Access;
using detail::Backend;
using detail::Membership;
using detail::View;
using model::CallKind;

static_assert(kAnySource == model::kAnyMember && kNoGroup == model::kNoColor);

[[noreturn, gnu::cold]] void refuse_foreign_use(const Site& site) {
  throw Error("a Comm or Work was used outside the rank and thread that it belongs to", site);
}

Backend& own(Backend* backend, const Site& site) {
  if (backend != Backend::current) refuse_foreign_use(site);
  return *backend;
}

class Request {
 public:
  Request(const Membership& member, CallKind kind, const Label& label) : backend_(member.backend) {
    call_.kind = kind;
    call_.group = member.group;
    call_.member = member.rank;
    call_.site = label.site;
    if (!label.text.empty()) extras().label = label.text;
  }

  // The buffer whose dtype and shape are the call's.
  Request& described_by(const View& view) {
    call_.count = view.count;
    call_.dtype = view.dtype;
    if (view.scalar) call_.dims = 0;
    if (view.shape != nullptr) {
      call_.dims = static_cast<std::int8_t>(std::min<std::size_t>(view.shape->size(), 2));
      if (call_.dims == 2) extras().shape = *view.shape;
    }
    return *this;
  }

  Request& from(const View& view) {
    buffers_.send = static_cast<const std::byte*>(view.data);
    buffers_.send_bytes = view.count * size_of(view.dtype);
    buffers_.send_dtype = view.dtype;
    buffers_.send_is_temporary = view.temporary;
    return *this;
  }

  // Only an Output gets here, and that is made from writable memory alone.
  Request& into(const View& view) {
    buffers_.recv = static_cast<std::byte*>(const_cast<void*>(view.data));
    buffers_.recv_bytes = view.count * size_of(view.dtype);
    buffers_.recv_dtype = view.dtype;
    return *this;
  }

  Request& sized_by_input(const Input& in, const Output& out) {
    return described_by(Access::view(in)).from(Access::view(in)).into(Access::view(out));
  }
  Request& sized_by_output(const Input& in, const Output& out) {
    return described_by(Access::view(out)).from(Access::view(in)).into(Access::view(out));
  }
  Request& in_place(const Output& data) {
    return described_by(Access::view(data)).from(Access::view(data)).into(Access::view(data));
  }

  Request& with(const Reduction& reduction) {
    call_.op = reduction.op;
    if (reduction.op == Op::premul_sum) extras().scale = reduction.scale;
    return *this;
  }

  Request& with(const Peer& peer) {
    call_.peer = peer.rank;
    call_.tag = peer.tag;
    return *this;
  }

  model::CallExtras& extras() {
    if (extras_ == nullptr) {
      auto made = std::make_shared<model::CallExtras>();
      extras_ = made.get();
      call_.extras = std::move(made);
    }
    return *extras_;
  }

  template <class Return>
  Return submit() {
    Backend& backend = own(backend_, call_.site);
    if constexpr (std::is_void_v<Return>) {
      backend.call(call_, buffers_);
    } else {
      return Access::work(backend, backend.post(call_, buffers_));
    }
  }

 private:
  Backend* backend_;
  model::Call call_;
  model::Buffers buffers_;
  model::CallExtras* extras_ = nullptr;
};

template <class Return>
Return receive(const Membership& member, const Output& data, const Peer& from, const Label& label) {
  return Request(member, CallKind::recv, label)
      .sized_by_output({}, data)
      .with(from)
      .submit<Return>();
}

std::optional<Comm> join(Request& request, Backend& backend) {
  request.submit<void>();
  const Membership joined = backend.reply();
  if (joined.rank < 0) return {};
  return Access::comm(joined);
}

}  // namespace

namespace detail {

Work Access::work(Backend& backend, model::Ticket ticket) {
  Work work;
  work.backend_ = &backend;
  work.ticket_ = ticket;
  work.exceptions_at_post_ = std::uncaught_exceptions();
  return work;
}

template <class Return>
Return Calls<Return>::all_reduce(Output data, Reduction op, Label label) {
  return Request(member_, CallKind::all_reduce, label).in_place(data).with(op).submit<Return>();
}

template <class Return>
Return Calls<Return>::all_reduce(Input in, Output out, Reduction op, Label label) {
  Request request(member_, CallKind::all_reduce, label);
  return request.sized_by_input(in, out).with(op).submit<Return>();
}

template <class Return>
Return Calls<Return>::reduce(Output data, int root, Reduction op, Label label) {
  Request request(member_, CallKind::reduce, label);
  return request.in_place(data).with(op).with(Peer(root)).submit<Return>();
}

template <class Return>
Return Calls<Return>::broadcast(Output data, int root, Label label) {
  Request request(member_, CallKind::broadcast, label);
  return request.in_place(data).with(Peer(root)).submit<Return>();
}

template <class Return>
Return Calls<Return>::all_gather(Input in, Output out, Label label) {
  return Request(member_, CallKind::all_gather, label).sized_by_input(in, out).submit<Return>();
}

template <class Return>
Return Calls<Return>::gather(Input in, Output out, int root, Label label) {
  Request request(member_, CallKind::gather, label);
  return request.sized_by_input(in, out).with(Peer(root)).submit<Return>();
}

template <class Return>
Return Calls<Return>::scatter(Input in, Output out, int root, Label label) {
  Request request(member_, CallKind::scatter, label);
  return request.sized_by_output(in, out).with(Peer(root)).submit<Return>();
}

template <class Return>
Return Calls<Return>::reduce_scatter(Input in, Output out, Reduction op, Label label) {
  Request request(member_, CallKind::reduce_scatter, label);
  return request.sized_by_output(in, out).with(op).submit<Return>();
}

template <class Return>
Return Calls<Return>::all_to_all(Input in, Output out, Label label) {
  return Request(member_, CallKind::all_to_all, label).sized_by_input(in, out).submit<Return>();
}

template <class Return>
Return Calls<Return>::all_to_all(Input in, Output out, const Splits& splits, Label label) {
  Request request(member_, CallKind::all_to_all, label);
  request.extras().has_splits = true;
  request.extras().send_splits = splits.send;
  request.extras().recv_splits = splits.recv;
  return request.sized_by_input(in, out).submit<Return>();
}

template <class Return>
Return Calls<Return>::barrier(Label label) {
  return Request(member_, CallKind::barrier, label).submit<Return>();
}

template <class Return>
Return Calls<Return>::send(Input data, Peer to, Label label) {
  return Request(member_, CallKind::send, label).sized_by_input(data, {}).with(to).submit<Return>();
}

template <class Return>
Return Calls<Return>::grouped(const std::function<void()>& calls, Site site) {
  Backend& backend = own(member_.backend, site);
  backend.group_start(site);
  try {
    calls();
  } catch (...) {
    backend.group_abandon();
    throw;
  }
  Work work = Access::work(backend, backend.group_end(site));
  if constexpr (std::is_void_v<Return>) {
    work.wait(site);
  } else {
    return work;
  }
}

template class Calls<void>;
template class Calls<Work>;

}  // namespace detail

Work::Work(Work&& other) noexcept
    : backend_(other.backend_),
      ticket_(std::exchange(other.ticket_, 0)),
      exceptions_at_post_(other.exceptions_at_post_) {}

Work& Work::operator=(Work&& other) noexcept {
  Work old(std::move(other));
  std::swap(backend_, old.backend_);
  std::swap(ticket_, old.ticket_);
  std::swap(exceptions_at_post_, old.exceptions_at_post_);
  return *this;
}

Work::~Work() {
  if (ticket_ == 0 || backend_ != Backend::current) return;
  backend_->drop(ticket_, std::uncaught_exceptions() > exceptions_at_post_);
}

void Work::wait(Site site) {
  if (ticket_ == 0) return;
  own(backend_, site).wait(ticket_, site);
  ticket_ = 0;
}

bool Work::test(Site site) {
  if (ticket_ != 0 && own(backend_, site).test(ticket_, site)) ticket_ = 0;
  return ticket_ == 0;
}

Work AsyncComm::recv(Output data, Peer from, Label label) {
  return receive<Work>(member_, data, from, label);
}

int Comm::recv(Output data, Peer from, Label label) {
  receive<void>(member_, data, from, label);
  return from.rank == kAnySource ? member_.backend->reply().rank : from.rank;
}

std::optional<Comm> Comm::split(int color, int key, Label label) {
  Request request(member_, CallKind::split, label);
  request.extras().color = color;
  request.extras().key = key;
  return join(request, *member_.backend);
}

std::optional<Comm> Comm::new_group(std::vector<int> ranks, Label label) {
  std::sort(ranks.begin(), ranks.end());
  Request request(member_, CallKind::new_group, label);
  request.extras().members = std::move(ranks);
  return join(request, *member_.backend);
}

Rng& Comm::rng() const { return member_.backend->rng(); }

void check_rng_sync(Comm& comm, const Rng& rng, Must must, Label label) {
  Request request(Access::membership(comm), CallKind::check_rng_sync, label);
  request.extras().rng_seed = rng.seed();
  request.extras().rng_offset = rng.offset();
  request.extras().rng_must_differ = must == Must::differ;
  request.submit<void>();
}

}  // namespace ranksim
