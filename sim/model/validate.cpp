#include "sim/model/validate.hpp"

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <numeric>

namespace ranksim::model {
namespace {

using Problem = std::optional<std::string>;

// Out of line, so that valid calls pay nothing for the messages.
template <class... Args>
[[gnu::cold, gnu::noinline]] Problem problem(const char* text, Args... args) {
  return fmt::format(fmt::runtime(text), args...);
}

Problem check_peer(const Call& call, int size, Rules rules) {
  if (call.kind == CallKind::recv && call.peer == kAnyMember) {
    if (rule_set(rules).has_any_source) return {};
    return problem("from any source, which the {} rules do not have", name_of(rules));
  }
  if (call.peer < 0 || call.peer >= size) {
    return problem("with {} {} in a group of {}", is_p2p(call.kind) ? "peer" : "root", call.peer,
                   size);
  }
  if (!is_p2p(call.kind)) return {};
  if (call.peer == call.member && !rule_set(rules).sends_to_self)
    return problem("with itself as the peer, which {} refuses", rule_set(rules).library);
  if (call.tag_under(rules) < 0) return problem("with the negative tag {}", call.tag);
  return {};
}

Problem check_group_creation(const Call& call, int size) {
  const CallExtras& extras = call.extra();
  if (call.kind == CallKind::split) {
    if (extras.color < kNoColor) return problem("with the negative color {}", extras.color);
    return {};
  }
  if (extras.members.empty()) return problem("with no ranks");
  for (const int member : {extras.members.front(), extras.members.back()}) {
    if (member < 0 || member >= size) return problem("with rank {} in a group of {}", member, size);
  }
  const auto repeat = std::adjacent_find(extras.members.begin(), extras.members.end());
  if (repeat != extras.members.end()) return problem("with rank {} listed twice", *repeat);
  return {};
}

// Element counts that the two buffers must have, and where the smaller lies in the larger when
// the call is in place.
struct Layout {
  std::optional<std::size_t> send{};
  std::optional<std::size_t> recv{};
  std::optional<std::size_t> in_place_offset{};
};

Layout layout_of(CallKind kind, const Call& call, std::size_t size, Rules rules) {
  const std::size_t one = call.count;
  const std::size_t all = one * size;
  const std::size_t own = one * static_cast<std::size_t>(call.member);
  const bool root = call.peer == call.member;
  switch (kind) {
    case CallKind::all_reduce: return {one, one, 0};
    case CallKind::reduce:
      return root || rule_set(rules).reduce_writes_everywhere ? Layout{one, one, 0} : Layout{one};
    case CallKind::reduce_scatter: return {all, one, own};
    case CallKind::broadcast: return root ? Layout{one, one, 0} : Layout{.recv = one};
    case CallKind::all_gather: return {one, all, own};
    case CallKind::gather: return root ? Layout{one, all, own} : Layout{one};
    case CallKind::scatter: return root ? Layout{all, one, own} : Layout{.recv = one};
    case CallKind::send: return {one};
    case CallKind::recv: return {.recv = one};
    default: break;
  }
  if (!call.extra().has_splits) return {one, one};
  const auto total = [](const std::vector<std::size_t>& splits) {
    return std::accumulate(splits.begin(), splits.end(), std::size_t{0},
                           [](std::size_t sum, std::size_t split) {
                             return split > SIZE_MAX - sum ? SIZE_MAX : sum + split;
                           });
  };
  return {total(call.extras->send_splits), total(call.extras->recv_splits)};
}

Problem check_splits(const Call& call, std::size_t size) {
  const CallExtras& extras = call.extra();
  if (!extras.has_splits) {
    if (call.count % size == 0) return {};
    return problem("with {} elements, which do not divide among {} ranks", call.count, size);
  }
  if (extras.send_splits.size() == size && extras.recv_splits.size() == size) return {};
  return problem("with {} send splits and {} recv splits in a group of {}",
                 extras.send_splits.size(), extras.recv_splits.size(), size);
}

Problem check_side(const char* side, const void* data, std::size_t bytes, DType dtype,
                   const Call& call, std::size_t count) {
  if (bytes != 0 && dtype != call.dtype) {
    return problem("of {} with an {} of {}", name_of(call.dtype), side, name_of(dtype));
  }
  if (count > bytes || bytes != count * size_of(call.dtype)) {
    return problem("with an {} of {} elements where it needs {}", side, bytes / size_of(call.dtype),
                   count);
  }
  if (data == nullptr && bytes != 0) return problem("with a null {}", side);
  return {};
}

bool overlap_is_legal(const Buffers& buffers, const Call& call, const Layout& layout) {
  const std::less<> before;
  if (buffers.send_bytes == 0 || buffers.recv_bytes == 0 ||
      !before(buffers.send, buffers.recv + buffers.recv_bytes) ||
      !before(buffers.recv, buffers.send + buffers.send_bytes)) {
    return true;
  }
  if (!layout.in_place_offset) return false;
  const std::size_t offset = *layout.in_place_offset * size_of(call.dtype);
  return buffers.send_bytes <= buffers.recv_bytes ? buffers.send == buffers.recv + offset
                                                  : buffers.recv == buffers.send + offset;
}

Problem check_buffers(CallKind kind, const Call& call, Buffers& buffers, std::size_t size,
                      Rules rules) {
  Layout layout = layout_of(kind, call, size, rules);
  if (kind == CallKind::broadcast && layout.send && buffers.send == buffers.recv) {
    layout.recv.reset();  // an in-place root only reads
  }
  if (!layout.send) {
    buffers.send = nullptr;
    buffers.send_bytes = 0;
  } else if (auto found = check_side("input", buffers.send, buffers.send_bytes, buffers.send_dtype,
                                     call, *layout.send)) {
    return found;
  }
  if (!layout.recv) {
    buffers.recv = nullptr;
    buffers.recv_bytes = 0;
  } else if (auto found = check_side("output", buffers.recv, buffers.recv_bytes, buffers.recv_dtype,
                                     call, *layout.recv)) {
    return found;
  }
  if (overlap_is_legal(buffers, call, layout)) return {};
  return problem("with an input and an output that overlap, but not in its in-place layout");
}

[[gnu::always_inline]] inline Problem check_call(CallKind kind, const Call& call, Buffers& buffers,
                                                 int size, Rules rules) {
  if (!moves_data(kind)) return makes_group(kind) ? check_group_creation(call, size) : Problem{};
  if (has_root(kind) || is_p2p(kind)) {
    if (auto found = check_peer(call, size, rules)) return found;
  }
  if (!is_p2p(kind) && !can_carry(rules, call.dtype)) {
    return problem("of {}, which the {} rules do not carry", name_of(call.dtype), name_of(rules));
  }
  if (reduces(kind) && !can_reduce(rules, call.dtype, call.op)) {
    return problem("with {} on {}, which the {} rules do not have", name_of(call.op),
                   name_of(call.dtype), name_of(rules));
  }
  if (call.op == Op::premul_sum && !is_floating(call.dtype) &&
      call.extra().scale != std::trunc(call.extra().scale)) {
    return problem("with premul_sum by {}, which {} cannot hold", call.extra().scale,
                   name_of(call.dtype));
  }
  if (kind == CallKind::all_to_all) {
    if (auto found = check_splits(call, static_cast<std::size_t>(size))) return found;
  }
  return check_buffers(kind, call, buffers, static_cast<std::size_t>(size), rules);
}

[[gnu::noinline]] Problem check_any_call(const Call& call, Buffers& buffers, int size,
                                         Rules rules) {
  return check_call(call.kind, call, buffers, size, rules);
}

}  // namespace

bool can_carry(Rules rules, DType dtype) { return !rule_set(rules).not_carried.has(dtype); }

bool can_reduce(Rules rules, DType dtype, Op op) {
  const RuleSet& set = rule_set(rules);
  if (!can_carry(rules, dtype) || set.not_reduced.has(dtype)) return false;
  if (is_floating(dtype)) return set.float_ops.has(op);
  return (dtype == DType::boolean ? set.bool_ops : set.integer_ops).has(op);
}

[[gnu::flatten]] Problem validate(const Call& call, Buffers& buffers, int size, Rules rules) {
  // The commonest call gets a copy of the checks from which the compiler has cut all that it lacks.
  if (call.kind != CallKind::all_reduce) return check_any_call(call, buffers, size, rules);
  return check_call(CallKind::all_reduce, call, buffers, size, rules);
}

}  // namespace ranksim::model
