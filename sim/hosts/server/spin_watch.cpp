#include "sim/hosts/server/spin_watch.hpp"

#include <algorithm>
#include <bit>

namespace ranksim::server {
namespace {

// Of the processor's time, so that a busy machine changes nothing.
constexpr std::uint64_t kShortestSpinTicks = 2;

// Reading a process's memory map takes a millisecond, so it is done ever more rarely.
constexpr unsigned kRarestCheck = 128;

constexpr std::uint64_t kLeastEmptyReads = 100;
constexpr std::uint64_t kLeastKernelTicks = 3;
constexpr std::uint64_t kMostUserTicksForEach = 10;

}  // namespace

void SpinWatch::begin_turn() {
  checks_ = 0;
  at_first_look_.reset();
}

bool SpinWatch::may_spin(const ClientThread& client, std::span<ClientThread* const> all) {
  if (all.size() < 2) return false;
  const os::Usage now = os::usage_of(client.process, client.identity.thread);
  if (!at_first_look_) {
    at_first_look_ = at_last_look_ = at_last_fault_ = now;
    return false;
  }
  if (!has_spun_ && now.ticks() < at_first_look_->ticks() + kShortestSpinTicks) return false;
  const bool reads_in_vain = now.reads >= at_last_look_.reads + kLeastEmptyReads &&
                             now.bytes_read == at_last_look_.bytes_read;
  at_last_look_ = now;
  if (reads_in_vain || (kernel_ == Kernel::watched && polls_kernel(now))) lose_trust();
  if (!std::has_single_bit(++checks_) && checks_ % kRarestCheck != 0 && trusts_) return false;
  const auto is_sibling = [&](const ClientThread* other) {
    return other != &client && other->process == client.process &&
           other->state != ClientThread::State::ended;
  };
  const bool spins =
      !trusts_ || std::any_of(all.begin(), all.end(), is_sibling) || shares_memory(client.process);
  has_spun_ |= spins;
  return spins;
}

// The map is read again if its size has changed, and now and then in a long turn.
bool SpinWatch::shares_memory(pid_t process) {
  const std::uint64_t pages = os::pages_beside_data(process);
  if (pages == pages_when_unshared_[process] && checks_ % kRarestCheck != 0) return false;
  if (os::shares_memory(process)) return true;
  pages_when_unshared_[process] = pages;
  return false;
}

// Work that takes the kernel's time also takes fresh pages.
bool SpinWatch::polls_kernel(const os::Usage& now) {
  if (at_last_fault_.page_faults != now.page_faults) at_last_fault_ = now;
  const std::uint64_t in_kernel = now.kernel_ticks - at_last_fault_.kernel_ticks;
  return in_kernel >= kLeastKernelTicks &&
         in_kernel * kMostUserTicksForEach >= now.user_ticks - at_last_fault_.user_ticks;
}

}  // namespace ranksim::server
