#include "sim/hosts/fiber/crash_watch.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>

#include "sim/os/child.hpp"

namespace ranksim::fiber {
namespace {

constexpr std::array kFatalSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
constexpr std::size_t kSignalStackBytes = std::size_t{128} << 10;

std::array<struct sigaction, NSIG> previous_actions;
std::atomic<unsigned> forks{0};

thread_local CrashWatch* this_threads_watch = nullptr;
thread_local Whereabouts* shared_whereabouts = nullptr;

template <std::size_t kSize>
void copy_text(std::array<char, kSize>& to, std::string_view text) {
  const std::size_t size = std::min(text.size(), kSize - 1);
  text.copy(to.data(), size, text.size() - size);
  to[size] = '\0';
}

// Lets whoever had the signal before, a sanitizer or the kernel, deal with it.
void pass_on(int signal, siginfo_t* info, void* context) {
  const struct sigaction& previous = previous_actions.at(static_cast<std::size_t>(signal));
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    sigaction(signal, &previous, nullptr);
    raise(signal);
  } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(signal, info, context);
  } else {
    previous.sa_handler(signal);
  }
}

}  // namespace

// A thread and not a timer, whose signals would interrupt the ranks' own system calls. It counts
// its ticks and not the clock, so that time spent stopped in a debugger is no stall.
class CrashWatch::Watchdog {
 public:
  explicit Watchdog(CrashWatch& crash_watch)
      : thread_([this, &crash_watch] { watch(crash_watch); }) {}
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  ~Watchdog() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    stop_.notify_one();
    thread_.join();
  }

  // A forked child has this object, but not its thread.
  [[nodiscard]] bool was_lost_in_a_fork() const { return forks_before_ != forks; }

 private:
  void watch(CrashWatch& crash_watch) {
    constexpr std::chrono::duration<double> kTick(0.05);
    std::uint64_t last_steps = 0;
    double still_s = 0;
    std::unique_lock lock(mutex_);
    while (!stop_.wait_for(lock, kTick, [this] { return stopping_; })) {
      const Whereabouts& whereabouts = *crash_watch.whereabouts_;
      const std::uint64_t steps = whereabouts.steps;
      const bool still = steps == last_steps && whereabouts.rank >= 0 && !whereabouts.in_simulator;
      last_steps = steps;
      still_s = still ? still_s + kTick.count() : 0;
      if (still && still_s >= crash_watch.timeout_s_) {
        crash_watch.announce(Crash::Cause::stalled);
        std::abort();
      }
    }
  }

  unsigned forks_before_ = forks;
  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread thread_;
};

CrashWatch::CrashWatch(const Pool& pool) : pool_(pool) {
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction action {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (const int signal : kFatalSignals) {
      sigaction(signal, &action, &previous_actions.at(static_cast<std::size_t>(signal)));
    }
    pthread_atfork(before_fork, nullptr, [] { ++forks; });
  });

  // An overflowed stack has no room for the handler.
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0) {
    signal_stack_.resize(kSignalStackBytes);
    stack = {.ss_sp = signal_stack_.data(), .ss_flags = 0, .ss_size = signal_stack_.size()};
    sigaltstack(&stack, nullptr);
  }
  this_threads_watch = this;
}

CrashWatch::~CrashWatch() {
  // Thread-local objects are the first that exit() destroys. An exit(0) must not pass for success.
  if (rank_is_running()) {
    announce(Crash::Cause::exit);
    std::fflush(nullptr);
    _exit(1);
  }
  this_threads_watch = nullptr;
  if (!signal_stack_.empty()) {
    const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    sigaltstack(&none, nullptr);
  }
  forget_lost_watchdog();
}

void CrashWatch::forget_lost_watchdog() {
  if (!watchdog_ || !watchdog_->was_lost_in_a_fork()) return;
  static auto* const lost = new std::vector<std::unique_ptr<Watchdog>>();  // it cannot be joined
  lost->push_back(std::move(watchdog_));
}

// A lock that the watchdog held at a fork would stay locked in the child. The next run starts
// another.
void CrashWatch::before_fork() {
  if (this_threads_watch == nullptr || this_threads_watch->rank_is_running()) return;
  this_threads_watch->forget_lost_watchdog();
  this_threads_watch->watchdog_.reset();
}

void CrashWatch::report_to(Whereabouts& shared) {
  os::expect_crashes();
  shared_whereabouts = &shared;
}

Whereabouts& CrashWatch::begin(const model::World& world, int ranks, double timeout_s) {
  Whereabouts& whereabouts = shared_whereabouts != nullptr ? *shared_whereabouts : own_whereabouts_;
  whereabouts.ranks.store(ranks, std::memory_order_relaxed);
  whereabouts_.store(&whereabouts, std::memory_order_release);
  world_.store(&world, std::memory_order_release);
  timeout_s_.store(timeout_s, std::memory_order_release);
  forget_lost_watchdog();
  if (!watchdog_) watchdog_ = std::make_unique<Watchdog>(*this);
  return whereabouts;
}

void CrashWatch::announce(Crash::Cause cause, int signal) {
  Whereabouts& whereabouts = *whereabouts_;
  Crash& crash = whereabouts.crash;
  const int rank = whereabouts.rank;
  if (rank < 0 || crash.cause != Crash::Cause::none) return;
  crash = whereabouts.crash_by(cause, signal);
  crash.stack_bytes = pool_.stack_of(rank).size;
  crash.timeout_s = timeout_s_;
  crash.line = 0;
  if (const model::Call* last = world_.load()->last_call(rank)) {
    copy_text(crash.call, model::name_of(last->kind));
    copy_text(crash.file, last->site.file);
    copy_text(crash.function, last->site.function);
    crash.line = last->site.line;
  }
  if (&whereabouts == &own_whereabouts_) print_crash(crash);
}

void CrashWatch::on_signal(int signal, siginfo_t* info, void* context) {
  if (CrashWatch* const crash_watch = this_threads_watch;
      crash_watch != nullptr && crash_watch->rank_is_running()) {
    const Stack& stack = crash_watch->pool_.stack_of(crash_watch->whereabouts_.load()->rank);
    const bool overflow = (signal == SIGSEGV && stack.guard_contains(info->si_addr)) ||
                          (stack.guard == Guard::canary && stack.canary_is_dead());
    crash_watch->announce(overflow ? Crash::Cause::stack_overflow : Crash::Cause::signal, signal);
  }
  pass_on(signal, info, context);
}

}  // namespace ranksim::fiber
