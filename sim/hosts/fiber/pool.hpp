#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "sim/hosts/fiber/stacks.hpp"

namespace boost::fibers {
class context;
}

namespace ranksim::fiber {

// One thread's Boost fibers, kept from run to run. They switch to one another directly and never
// end, so no scheduling algorithm is installed and Boost's dispatcher has nothing to free: the
// user's own fibers on this thread are not disturbed.
class Pool {
 public:
  // The fiber, or the plain thread, that called `begin`.
  static constexpr int kCaller = -1;

  // Fiber i calls `job(i)` whenever it is switched to with nothing to do. A job ends by switching
  // away, and must not throw.
  using Job = void (*)(int index);

  explicit Pool(Job job, Guard best_guard = Guard::marker);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // Has `count` fibers ready, each with at least `stack_bytes`.
  void begin(std::size_t count, std::size_t stack_bytes);

  // Called on the caller, when no job is half done unless it was abandoned.
  void end();

  // Each fiber keeps its own errno and its own exceptions in flight.
  void switch_to(int index);

  // The running fiber will never be switched to again. Its stack is not unwound.
  void abandon_current();

  // Starts to load what switches to these fibers will need.
  void prefetch(std::span<const int> indices) const;

  [[nodiscard]] bool has_canaries() const { return has_canaries_; }
  [[nodiscard]] int current() const { return current_; }
  [[nodiscard]] const Stack& stack_of(int index) const { return slot(index).stack; }

 private:
  struct Slot {
    boost::fibers::context* context = nullptr;  // made at the first switch to it
    const void* resumes_at = nullptr;           // on its stack
    Stack stack;
  };

  // The head of the C++ ABI's __cxa_eh_globals.
  struct ExceptionState {
    void* caught = nullptr;
    unsigned int uncaught = 0;
  };

  [[nodiscard]] Slot& slot(int index) { return slots_[static_cast<std::size_t>(index - kCaller)]; }
  [[nodiscard]] const Slot& slot(int index) const {
    return slots_[static_cast<std::size_t>(index - kCaller)];
  }
  void make_context(int index);
  void finish_sanitized_switch(void* fake_stack);
  static void discard_context(Slot& slot);
  void release();

  Job job_;
  Guard best_guard_;
  ExceptionState* exceptions_;
  int* errno_;
  bool has_canaries_ = false;
  int current_ = kCaller;
  int previous_ = kCaller;
  std::size_t stack_bytes_ = 0;
  std::vector<Slot> slots_;  // the caller's comes first
  std::vector<int> abandoned_;
  std::vector<std::unique_ptr<StackSlab>> slabs_;
};

}  // namespace ranksim::fiber
