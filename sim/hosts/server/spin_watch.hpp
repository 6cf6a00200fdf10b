#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "sim/hosts/server/server.hpp"
#include "sim/os/threads.hpp"

namespace ranksim::server {

// Tells a busy thread that can only be computing from one that may be spinning until another thread
// does something. A spinner has to look somewhere: at memory that others can write, or at the
// kernel.
class SpinWatch {
 public:
  // Python's ranks give way by themselves when they poll the kernel, other than by reading.
  enum class Kernel : std::uint8_t { ignored, watched };

  explicit SpinWatch(Kernel kernel) : kernel_(kernel) {}

  void begin_turn();

  // For each look that finds the thread busy.
  [[nodiscard]] bool may_spin(const ClientThread& client, std::span<ClientThread* const> all);

  // The program spins in a way that is slow to see. From now on, any long turn is taken for that.
  void lose_trust() { trusts_ = false; }
  [[nodiscard]] bool trusts() const { return trusts_; }

 private:
  [[nodiscard]] bool polls_kernel(const os::Usage& now);
  [[nodiscard]] bool shares_memory(pid_t process);

  Kernel kernel_;
  bool trusts_ = true;
  bool has_spun_ = false;  // the order of the run is open already, so later spins are cut short
  unsigned checks_ = 0;
  std::optional<os::Usage> at_first_look_;
  os::Usage at_last_look_;
  os::Usage at_last_fault_;
  std::map<pid_t, std::uint64_t> pages_when_unshared_;
};

}  // namespace ranksim::server
