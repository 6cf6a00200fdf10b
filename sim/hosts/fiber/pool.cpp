#include "sim/hosts/fiber/pool.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <boost/fiber/context.hpp>
#include <cerrno>
#include <mutex>
#include <utility>

#include "sim/hosts/fiber/sanitizer.hpp"
#include "sim/model/invariant.hpp"

namespace ranksim::fiber {
namespace {

// A larger pool gives its memory back after each run.
constexpr std::size_t kMostKeptFibers = 4096;

// Stack tops at one offset in their pages would all compete for the same few cache sets. The
// shift can cost a second page, so only the first fibers have it.
std::size_t colour_of(int index) {
  constexpr std::size_t kColours = 16;
  const auto i = static_cast<std::size_t>(index);
  return i < kMostKeptFibers ? i % kColours * 256 : 0;
}

// Lends Boost a stack that the pool owns.
struct Loan {
  boost::context::stack_context stack;

  [[nodiscard]] boost::context::stack_context allocate() const { return stack; }
  void deallocate(boost::context::stack_context& /*stack*/) const noexcept {}
};

// What an abandoned fiber owned is lost by design. A copy of its stack keeps that memory
// reachable, so that LeakSanitizer does not blame the user for it.
[[gnu::no_sanitize_address]] void keep_reachable(const void* from, const Stack& stack) {
  static std::mutex mutex;
  static auto* const words = new std::vector<std::uintptr_t>();
  const std::lock_guard lock(mutex);
  const auto* const top = reinterpret_cast<const std::uintptr_t*>(stack.low + stack.size);
  for (const auto* word = static_cast<const std::uintptr_t*>(from); word < top; ++word) {
    words->push_back(std::uintptr_t{*word});
  }
}

}  // namespace

Pool::Pool(Job job, Guard best_guard)
    : job_(job),
      best_guard_(best_guard),
      exceptions_(reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals())),
      errno_(&errno),
      slots_(1) {
  // Boost's own thread-local state is made first, so that it is destroyed after this pool.
  boost::fibers::context::active();
}

Pool::~Pool() { release(); }

void Pool::begin(std::size_t count, std::size_t stack_bytes) {
  const std::size_t kept = slots_.size() - 1;
  if (stack_bytes > stack_bytes_ || (stack_bytes < stack_bytes_ && count > kept)) release();
  if (slots_.size() == 1) stack_bytes_ = stack_bytes;
  if (count >= slots_.size()) {
    const std::size_t more = count + 1 - slots_.size();
    slabs_.push_back(std::make_unique<StackSlab>(more, stack_bytes_, best_guard_));
    for (const Stack& stack : slabs_.back()->stacks()) slots_.push_back({.stack = stack});
    has_canaries_ |= slots_.back().stack.guard == Guard::canary;
  }
  slot(kCaller).context = boost::fibers::context::active();
}

void Pool::end() {
  model::invariant(current_ == kCaller, "a run ends on the fiber that began it");
  for (const int index : abandoned_) {
    Slot& lost = slot(index);
    if (sanitizer::active()) keep_reachable(lost.resumes_at, lost.stack);
    discard_context(lost);
  }
  abandoned_.clear();
  if (slots_.size() > kMostKeptFibers + 1) release();
}

[[gnu::noinline]] void Pool::make_context(int index) {
  Slot& made = slot(index);
  Loan loan;
  loan.stack.size = made.stack.size - colour_of(index);
  loan.stack.sp = made.stack.low + loan.stack.size;
  made.context =
      boost::fibers::make_worker_context(boost::fibers::launch::post, loan, [this, index] {
        if (sanitizer::active()) finish_sanitized_switch(nullptr);
        while (true) job_(index);
      }).detach();
  // Attached, so that a rank may use Boost fibers of its own.
  boost::fibers::context::active()->attach(made.context);
}

void Pool::switch_to(int index) {
  Slot& next = slot(index);
  if (next.context == nullptr) [[unlikely]] {
    make_context(index);
  }
  const int saved_errno = *errno_;
  const ExceptionState saved_exceptions = std::exchange(*exceptions_, {});
  slot(current_).resumes_at = __builtin_dwarf_cfa();
  previous_ = std::exchange(current_, index);
  if (sanitizer::active()) [[unlikely]] {
    void* fake_stack = nullptr;
    __sanitizer_start_switch_fiber(&fake_stack, next.stack.low, next.stack.size);
    next.context->resume();
    finish_sanitized_switch(fake_stack);
  } else {
    next.context->resume();
  }
  *exceptions_ = saved_exceptions;
  *errno_ = saved_errno;
}

// ASan is the only one who knows the bounds of the caller's stack.
void Pool::finish_sanitized_switch(void* fake_stack) {
  const void* low = nullptr;
  std::size_t size = 0;
  __sanitizer_finish_switch_fiber(fake_stack, &low, &size);
  if (previous_ != kCaller) return;
  slot(kCaller).stack.low = static_cast<std::byte*>(const_cast<void*>(low));
  slot(kCaller).stack.size = size;
}

// Real loads and not hints, which a processor drops when so many miss. They go across the fibers
// first, so that their walks of the page tables overlap.
[[gnu::no_sanitize_address]] void Pool::prefetch(std::span<const int> indices) const {
  const auto load =
      [](const void* base, std::ptrdiff_t offset) __attribute__((no_sanitize_address)) {
    if (base != nullptr) asm volatile("" : : "r"(static_cast<const char*>(base)[offset]));
  };
  for (const int index : indices) load(slot(index).context, sizeof(boost::fibers::context) - 32);
  // A stopped fiber has used the lines just below `resumes_at`, and has more frames above.
  for (int offset = -128; offset < 576; offset += 64) {
    for (const int index : indices) load(slot(index).resumes_at, offset);
  }
}

void Pool::abandon_current() {
  abandoned_.push_back(current_);
  if (sanitizer::active()) {
    // The exception that it was handling is known only to the thread's state.
    const Stack holder{reinterpret_cast<std::byte*>(exceptions_), sizeof(void*)};
    keep_reachable(exceptions_, holder);
  }
}

// The context lives on its own stack and owns nothing else. Left attached, it would keep Boost's
// scheduler waiting at the end of the thread.
void Pool::discard_context(Slot& slot) {
  if (slot.context == nullptr) return;
  std::exchange(slot.context, nullptr)->detach();
  if (const auto* const used =
          static_cast<const std::byte*>(std::exchange(slot.resumes_at, nullptr))) {
    const std::byte* const from = std::max<const std::byte*>(used - 4096, slot.stack.low);
    sanitizer::unpoison(from, static_cast<std::size_t>(slot.stack.low + slot.stack.size - from));
  }
}

void Pool::release() {
  std::for_each(slots_.begin() + 1, slots_.end(), discard_context);
  slots_.resize(1);
  slots_.shrink_to_fit();
  slabs_.clear();
}

}  // namespace ranksim::fiber
