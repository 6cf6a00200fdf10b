#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ranksim/buffer.hpp"
#include "ranksim/op.hpp"
#include "ranksim/rng.hpp"
#include "ranksim/site.hpp"

namespace ranksim {

// The last argument of every call: an optional name for what the call carries, and the caller's
// line. Calls that meet under two different names are an `order_mismatch`.
struct Label {
  Label(Site caller = Site::here()) : site(caller) {}
  Label(const char* name, Site caller = Site::here()) : text(name), site(caller) {}
  Label(std::string_view name, Site caller = Site::here()) : text(name), site(caller) {}
  Label(const std::string& name, Site caller = Site::here()) : text(name), site(caller) {}

  std::string_view text;
  Site site;
};

// The other end of a send or recv: a rank in the group, and a tag. The nccl rules ignore tags.
struct Peer {
  constexpr Peer(int peer_rank, int message_tag = 0) : rank(peer_rank), tag(message_tag) {}

  int rank;
  int tag;
};

// As the peer of a recv: whichever rank sends. Only the gloo rules allow it. It is not -1, so that
// `rank - 1` on rank 0 stays an error.
inline constexpr int kAnySource = INT_MIN;

// As the color of a split: this rank joins no group.
inline constexpr int kNoGroup = -1;

// How many elements of an all_to_all go to each rank, and how many come from each.
struct Splits {
  std::vector<std::size_t> send;
  std::vector<std::size_t> recv;
};

namespace detail {

class Backend;

// One rank's place in one group.
struct Membership {
  Backend* backend;
  std::uint32_t group;
  int rank;
  int size;
};

}  // namespace detail

// A call that has been posted. Leave its buffers alone until `wait` returns or `test` is true.
// A Work that is dropped waits first, so declare it after its buffers.
class [[nodiscard]] Work {
 public:
  Work() = default;
  Work(Work&& other) noexcept;
  Work& operator=(Work&& other) noexcept;
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work();

  void wait(Site site = Site::here());

  // Whether the call is done. It lets other ranks run, so a polling loop is fine.
  [[nodiscard]] bool test(Site site = Site::here());

 private:
  friend struct detail::Access;

  detail::Backend* backend_ = nullptr;
  std::uint64_t ticket_ = 0;
  int exceptions_at_post_ = 0;
};

namespace detail {

// The calls of Comm, which block and return nothing, and of AsyncComm, which return a Work.
// Roots and peers are ranks within the group. With n ranks and c elements from each:
template <class Return>
class Calls {
 public:
  [[nodiscard]] int rank() const { return member_.rank; }
  [[nodiscard]] int size() const { return member_.size; }

  Return all_reduce(const Output& data, const Reduction& op = Op::sum,
                    const Label& label = {}) const;
  Return all_reduce(const Input& in, const Output& out, const Reduction& op = Op::sum,
                    const Label& label = {}) const;

  // Only the root gets the result. Under the gloo rules the others' `data` is overwritten too.
  Return reduce(const Output& data, int root, const Reduction& op = Op::sum,
                const Label& label = {}) const;

  Return broadcast(const Output& data, int root, const Label& label = {}) const;

  // c in, n * c out, in rank order. For gather, only the root's `out` is used.
  Return all_gather(const Input& in, const Output& out, const Label& label = {}) const;
  Return gather(const Input& in, const Output& out, int root, const Label& label = {}) const;

  // n * c in, c out. For scatter, only the root's `in` is used.
  Return scatter(const Input& in, const Output& out, int root, const Label& label = {}) const;
  Return reduce_scatter(const Input& in, const Output& out, const Reduction& op = Op::sum,
                        const Label& label = {}) const;

  // Block j of `in` goes to rank j. Without splits the blocks are equal.
  Return all_to_all(const Input& in, const Output& out, const Label& label = {}) const;
  Return all_to_all(const Input& in, const Output& out, const Splits& splits,
                    const Label& label = {}) const;

  Return barrier(const Label& label = {}) const;

  // A send is done only once it is received.
  Return send(const Input& data, Peer to, const Label& label = {}) const;

  // Runs `calls`, whose calls on any Comm of this rank return at once and then progress together,
  // as between ncclGroupStart and ncclGroupEnd. Their buffers must outlive the whole group.
  // If `calls` throws, the calls that it made are dropped.
  Return grouped(const std::function<void()>& calls, Site site = Site::here()) const;

 protected:
  explicit Calls(const Membership& member) : member_(member) {}

  Membership member_;
};

extern template class Calls<void>;
extern template class Calls<Work>;

}  // namespace detail

// The calls of a Comm, posted to the rank's ordered queue without waiting: see `Comm::async`.
class AsyncComm : public detail::Calls<Work> {
 public:
  Work recv(const Output& data, Peer from, const Label& label = {}) const;

 private:
  friend class Comm;
  using Calls::Calls;
};

// One rank's handle on a group of ranks. It is cheap to copy, and valid until its rank returns.
class Comm : public detail::Calls<void> {
 public:
  // Returns the rank that sent. Inside grouped calls that is not yet known, and kAnySource stays
  // itself.
  int recv(const Output& data, Peer from, const Label& label = {}) const;

  // `Work work = comm.async().all_reduce(data);`
  [[nodiscard]] AsyncComm async() const { return AsyncComm(member_); }

  // Every rank calls both of these, whether or not it ends up in a new group. A label names the
  // group in reports.
  //
  // `split` makes one group of each color, ordered by key and then by rank. `new_group` makes one
  // group of the listed ranks, in ascending order; every rank must list the same ones.
  std::optional<Comm> split(int color, int key = 0, const Label& label = {}) const;
  std::optional<Comm> new_group(std::vector<int> ranks, const Label& label = {}) const;

  // This rank's own generator. Like those of real processes, the ranks' generators differ until
  // they are seeded: `comm.rng() = Rng(42)`.
  [[nodiscard]] Rng& rng() const;

 private:
  friend struct detail::Access;
  using Calls::Calls;
};

// `agree` suits a shuffle that all ranks must share; `differ` suits dropout or augmentation.
enum class Must : std::uint8_t { agree, differ };

// A collective. Gives `rng_desync` unless the ranks' (seed, offset) pairs are all equal, or all
// different.
void check_rng_sync(const Comm& comm, const Rng& rng, Must must = Must::agree,
                    const Label& label = {});

}  // namespace ranksim
