#include "sim/hosts/fiber/host.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <memory>

#include "ranksim/detail/assertions.hpp"
#include "ranksim/error.hpp"
#include "sim/api/backend.hpp"
#include "sim/api/endings.hpp"
#include "sim/hosts/fiber/crash_watch.hpp"
#include "sim/hosts/fiber/schedule.hpp"
#include "sim/options/limits.hpp"

namespace ranksim::fiber {
namespace {

using model::Rank;
using model::Status;
using model::Ticket;

// A rank that keeps making calls after the run is over has caught every attempt to unwind it.
constexpr int kMostCallsAfterEnd = 1000;

// Thrown to unwind a stuck rank. It is no std::exception, so that few handlers take it.
struct RunIsOver {};

class Run;
void run_job(int rank);

thread_local Guard best_guard = Guard::marker;
thread_local Run* this_threads_run = nullptr;
detail::AssertionCatcher assertion_catcher = nullptr;

void (*state_observer)(const model::State&) = nullptr;

void add_to_trace(model::Hash& trace, const Result& result) {
  for (const auto& [path, value] : result.entries()) {
    const auto number = value.as<double>();
    trace.add(path);
    // Compilers differ in the sign that they give a NaN.
    trace.add(std::isnan(number) ? 1 : std::bit_cast<std::uint64_t>(number));
  }
}

struct ThreadState {
  Pool pool{run_job, best_guard};
  CrashWatch crash_watch{pool};
};

class FiberRank final : public detail::Backend {
 public:
  FiberRank(Run& run, Rank rank, std::uint64_t rng_seed)
      : Backend(rng_seed), run_(run), rank_(rank) {}

  void call(const model::Call& call, model::Buffers& buffers) override;
  Ticket post(const model::Call& call, model::Buffers& buffers) override;
  void group_start(const Site& site) override;
  Ticket group_end(const Site& site) override;
  void group_abandon() noexcept override;
  void wait(Ticket ticket, const Site& site) override;
  bool test(Ticket ticket, const Site& site) override;
  void drop(Ticket ticket, bool unwinding) noexcept override;
  void use(const std::byte* data, std::size_t size, model::Use use, const Site& site) override;
  detail::Membership reply() override;

 private:
  // Tells the World, and returns when the rank may go on or the run is over.
  template <class Step>
  void step_quietly(Step step);

  // The same, but once the run is over it unwinds the rank.
  template <class Step>
  void step(Step step);

  Run& run_;
  Rank rank_;
};

class Run {
 public:
  Run(ThreadState& thread, const judge::Plan& plan, const options::Settings& settings,
      const detail::RankBody& body)
      : pool_(thread.pool),
        crash_watch_(thread.crash_watch),
        body_(body),
        world_(
            {plan.ranks, settings.rules, plan.schedule_seed, plan.sum_order, settings.allowances}),
        schedule_(world_, plan.ranks, settings.timeout_s),
        unwinds_(settings.unwinds),
        direction_(plan.rounding.direction),
        rounding_(plan.rounding),
        whereabouts_(crash_watch_.begin(world_, plan.ranks, settings.timeout_s)) {
    ranks_.reserve(static_cast<std::size_t>(plan.ranks));
    for (Rank rank = 0; rank < plan.ranks; ++rank) {
      ranks_.emplace_back(*this, rank,
                          detail::derive_seed(plan.rng_seed, static_cast<std::uint64_t>(rank)));
    }
    trial_.outcome.results.resize(ranks_.size());
    whereabouts_.rounds_directed.store(plan.rounding.is_directed(), std::memory_order_relaxed);
    this_threads_run = this;
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() { this_threads_run = nullptr; }

  judge::Trial execute() {
    run_another();
    if (state_observer != nullptr) state_observer(world_.state());
    try {
      world_.diagnose(trial_.outcome);
    } catch (...) {
      if (!internal_error_) internal_error_ = std::current_exception();
    }
    unwind_stuck_ranks();
    pool_.end();
    if (internal_error_) std::rethrow_exception(internal_error_);
    summarise();
    return std::move(trial_);
  }

  void run_rank(Rank rank) {
    model::set_processor_rounding(direction_);  // a fiber keeps the one from its last run
    leave_simulator();
    try {
      Comm comm = detail::Access::comm({&rank_at(rank), model::kWorldGroup, rank, size()});
      Result result = body_(comm);
      if (!over_) trial_.outcome.results[static_cast<std::size_t>(rank)] = std::move(result);
    } catch (const RunIsOver&) {
    } catch (...) {
      blame_current(api::fault_of_current_exception("raised"));
    }
    end_rank(rank);
  }

  // An exception met a noexcept function, most often a destructor that was blocked in a call.
  [[noreturn]] void end_terminated_rank() {
    if (!over_) blame_current(api::fault_of_current_exception("terminated on"));
    abandon_rank();
  }

  // Once the run is over, only an exception that was already on its way can still be a cause.
  void blame_current(model::Fault fault) {
    if (over_ && !was_unwinding_) return;
    found_late_fault_ = over_;
    world_.blame(pool_.current(), std::move(fault));
  }

  void blame_assertion(model::Fault fault) {
    trial_.failed_assertion |= !over_;
    blame_current(std::move(fault));
  }

 private:
  friend class FiberRank;

  [[nodiscard]] int size() const { return static_cast<int>(ranks_.size()); }
  FiberRank& rank_at(Rank rank) { return ranks_[static_cast<std::size_t>(rank)]; }

  void enter_simulator() {
    whereabouts_.steps.store(whereabouts_.steps.load(std::memory_order_relaxed) + 1,
                             std::memory_order_relaxed);
    whereabouts_.in_simulator.store(true, std::memory_order_relaxed);
    schedule_.note_progress();
  }
  void leave_simulator() { whereabouts_.in_simulator.store(false, std::memory_order_relaxed); }

  void switch_to(Rank next) {
    const Rank running = pool_.current();
    if (next == running) return;
    if (pool_.has_canaries() && running != Pool::kCaller) check_canary(running);
    detail::Backend::current = next == Pool::kCaller ? nullptr : &rank_at(next);
    whereabouts_.rank.store(next, std::memory_order_relaxed);
    pool_.switch_to(next);
  }

  [[gnu::noinline]] void check_canary(Rank rank) {
    const Stack& stack = pool_.stack_of(rank);
    if (stack.guard != Guard::canary || !stack.canary_is_dead()) return;
    crash_watch_.announce(Crash::Cause::stack_overflow);
    std::abort();
  }

  // Returns when the rank or caller that is running now is switched to again.
  void run_another() {
    static_assert(Schedule::kNobody == Pool::kCaller);
    if (schedule_.wants_stretch()) prefetch_stretch();
    switch_to(over_ ? Pool::kCaller : schedule_.next());
  }

  [[gnu::noinline]] void prefetch_stretch() {
    const std::span<const Rank> ranks = schedule_.choose_stretch();
    pool_.prefetch(ranks);
    for (const Rank rank : ranks) world_.prefetch(rank);
  }

  void stop_rank() {
    run_another();
    if (!over_) return;
    was_unwinding_ = std::uncaught_exceptions() > 0;
    if (!unwinds_) abandon_rank();
  }

  void end_rank(Rank rank) {
    enter_simulator();
    if (!over_) world_.finish(rank);
    run_another();
  }

  [[noreturn]] void abandon_rank() {
    pool_.abandon_current();
    end_rank(pool_.current());
    std::abort();  // nothing switches to an abandoned fiber
  }

  // A second exception would terminate a rank that is unwinding, so its calls just return.
  [[gnu::cold, gnu::noinline]] void refuse_call() {
    if (++calls_after_end_ > kMostCallsAfterEnd) abandon_rank();
    if (std::uncaught_exceptions() > 0) return;
    was_unwinding_ = false;
    throw RunIsOver();
  }

  void unwind_stuck_ranks() {
    over_ = true;
    if (!trial_.outcome.findings.empty())
      whereabouts_.unwinding_after = static_cast<int>(trial_.outcome.findings[0].kind);
    for (Rank rank = 0; rank < size(); ++rank) {
      if (world_.status(rank) == Status::finished) continue;
      calls_after_end_ = 0;
      switch_to(rank);
    }
    whereabouts_.unwinding_after.store(-1, std::memory_order_relaxed);
    if (found_late_fault_) world_.lead_with_faults(trial_.outcome);
  }

  void summarise() {
    model::Hash trace = world_.trace();
    trial_.last_calls.resize(ranks_.size());
    for (Rank rank = 0; rank < size(); ++rank) {
      const auto index = static_cast<std::size_t>(rank);
      if (const model::Call* last = world_.last_call(rank)) trial_.last_calls[index] = last->site;
      trial_.used_rng |= rank_at(rank).rng_was_used();
      add_to_trace(trace, trial_.outcome.results[index]);
    }
    trial_.outcome.trace_hash = trace.value();
    trial_.outcome.calls = world_.calls();
    trial_.coarsest_epsilon = std::max(world_.coarsest_epsilon(), rounding_.coarsest_epsilon());
    trial_.collected_on_rank_zero = world_.collected_on_rank_zero();
  }

  Pool& pool_;
  CrashWatch& crash_watch_;
  const detail::RankBody& body_;
  model::World world_;
  Schedule schedule_;
  bool unwinds_;
  model::Rounding::Direction direction_;
  model::RoundingScope rounding_;
  Whereabouts& whereabouts_;
  std::vector<FiberRank> ranks_;
  judge::Trial trial_;
  std::exception_ptr internal_error_;
  bool over_ = false;
  bool was_unwinding_ = false;  // of the rank that is being unwound, when it got stuck
  bool found_late_fault_ = false;
  int calls_after_end_ = 0;
};

template <class Step>
void FiberRank::step_quietly(Step step) {
  if (run_.over_) return;
  run_.enter_simulator();
  try {
    step(run_.world_);
  } catch (const model::BrokenInvariant&) {  // which the rank's own handlers must not see
    run_.internal_error_ = std::current_exception();
    run_.world_.park(rank_, {});
  }
  if (run_.world_.status(rank_) != Status::runnable) run_.stop_rank();
  run_.leave_simulator();
}

template <class Step>
void FiberRank::step(Step step) {
  step_quietly(step);
  if (run_.over_) [[unlikely]] {
    run_.refuse_call();
  }
}

void FiberRank::call(const model::Call& call, model::Buffers& buffers) {
  step([&](model::World& world) { world.call(rank_, call, buffers); });
}

Ticket FiberRank::post(const model::Call& call, model::Buffers& buffers) {
  Ticket ticket = 0;
  step([&](model::World& world) { ticket = world.post(rank_, call, buffers); });
  return ticket;
}

void FiberRank::group_start(const Site& site) {
  step([&](model::World& world) { world.group_start(rank_, site); });
}

Ticket FiberRank::group_end(const Site& site) {
  Ticket ticket = 0;
  step([&](model::World& world) { ticket = world.group_end(rank_, site); });
  return ticket;
}

void FiberRank::group_abandon() noexcept {
  step_quietly([&](model::World& world) { world.group_abandon(rank_); });
}

void FiberRank::wait(Ticket ticket, const Site& site) {
  step([&](model::World& world) { world.wait(rank_, ticket, site); });
}

// A poll that fails is no step: to the watchdog, a rank that only polls is standing still.
bool FiberRank::test(Ticket ticket, const Site& site) {
  if (run_.over_ || run_.world_.can_answer(rank_, ticket) || run_.schedule_.polling_is_hopeless()) {
    wait(ticket, site);
    return true;
  }
  run_.schedule_.yield(rank_);
  run_.run_another();
  run_.leave_simulator();
  return false;
}

void FiberRank::drop(Ticket ticket, bool unwinding) noexcept {
  step_quietly([&](model::World& world) {
    if (world.is_held(rank_, ticket)) return;  // the end of its group waits for it
    unwinding ? world.forget_buffers(rank_, ticket) : world.wait(rank_, ticket, {});
  });
  // The code after a wait that never ended must not run, and a destructor cannot throw.
  if (run_.over_ && std::uncaught_exceptions() == 0) run_.abandon_rank();
}

void FiberRank::use(const std::byte* data, std::size_t size, model::Use use, const Site& site) {
  if (run_.over_ || !run_.world_.has_pending(rank_)) return;
  if (use == model::Use::release && std::uncaught_exceptions() > 0) return;  // that is the cause
  run_.world_.use(rank_, data, size, use, site);
  if (run_.world_.status(rank_) == Status::runnable) return;
  run_.stop_rank();
  run_.leave_simulator();
  use == model::Use::release ? run_.abandon_rank() : run_.refuse_call();
}

detail::Membership FiberRank::reply() {
  if (run_.over_) return {this, model::kWorldGroup, -1, 0};
  const model::Reply& reply = run_.world_.reply(rank_);
  return {this, reply.group, reply.member, run_.world_.size_of_group(reply.group)};
}

void run_job(int rank) { this_threads_run->run_rank(rank); }

void install_terminate_handler() {
  static std::atomic<std::terminate_handler> previous{nullptr};
  const std::terminate_handler ours = [] {
    if (this_threads_run != nullptr && detail::Backend::current != nullptr) {
      this_threads_run->end_terminated_rank();
    }
    if (const std::terminate_handler handler = previous) handler();
    std::abort();
  };
  if (std::get_terminate() == ours) return;
  if (const std::terminate_handler old = std::set_terminate(ours); old != ours) previous = old;
}

// As much as a thread has, until the address space for so many ranks grows large.
std::size_t default_stack_bytes(std::size_t ranks) {
  constexpr std::size_t kForAllRanks = std::size_t{2} << 30;
  return std::clamp(std::bit_floor(kForAllRanks / ranks), std::size_t{256} << 10,
                    std::size_t{8} << 20);
}

}  // namespace

judge::Trial run_on_fibers(const judge::Plan& plan, const options::Settings& settings,
                           const detail::RankBody& body) {
  if (this_threads_run != nullptr) throw InputError("a rank cannot start a run of its own");
  options::check_fiber_ranks(plan.ranks);

  thread_local ThreadState thread;
  install_terminate_handler();
  const auto ranks = static_cast<std::size_t>(plan.ranks);
  thread.pool.begin(ranks, settings.stack_bytes.value_or(default_stack_bytes(ranks)));
  const std::shared_ptr<void> catcher =
      assertion_catcher != nullptr ? assertion_catcher() : nullptr;
  return Run(thread, plan, settings, body).execute();
}

void observe_states(void (*observer)(const model::State&)) { state_observer = observer; }

void limit_guards(Guard best) { best_guard = best; }

}  // namespace ranksim::fiber

bool ranksim::detail::set_assertion_catcher(AssertionCatcher catcher) {
  fiber::assertion_catcher = catcher;
  return true;
}

void ranksim::detail::note_failed_assertion(std::string_view file, int line,
                                            std::string_view message) {
  if (fiber::this_threads_run == nullptr || Backend::current == nullptr) return;
  fiber::this_threads_run->blame_assertion({.what = fmt::format("failed an assertion\n{}", message),
                                            .at = {{std::string(file), line, ""}}});
}
