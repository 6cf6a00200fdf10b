#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ranksim::fiber {

// How the gap below a stack stops an overflow, best first.
enum class Guard : std::uint8_t {
  marker,    // MADV_GUARD_INSTALL, from Linux 6.13: any number of them
  mprotect,  // each costs two of the process's limited mappings
  canary,    // unprotected, and checked for writes whenever its fiber stops
};

struct Stack {
  std::byte* low = nullptr;
  std::size_t size = 0;
  std::size_t guard_size = 0;  // below `low`
  Guard guard = Guard::marker;

  [[nodiscard]] bool guard_contains(const void* address) const;

  // For a canary: whether anything was written just below the stack.
  [[nodiscard]] bool canary_is_dead() const;
};

// One mapping, cut into stacks with a wide gap below each. Pages take memory only once used.
class StackSlab {
 public:
  // Uses `best` where it can, and the next kind where it cannot. Throws InputError if the address
  // space is refused.
  StackSlab(std::size_t count, std::size_t stack_bytes, Guard best);
  StackSlab(const StackSlab&) = delete;
  StackSlab& operator=(const StackSlab&) = delete;
  ~StackSlab();

  [[nodiscard]] const std::vector<Stack>& stacks() const { return stacks_; }

 private:
  Guard install_guard(std::byte* gap, std::size_t size, Guard best);

  std::byte* memory_;
  std::size_t size_;
  std::size_t protected_count_ = 0;
  std::vector<Stack> stacks_;
};

}  // namespace ranksim::fiber
