#include "sim/process/turns.hpp"

#include <algorithm>

#include "sim/process/threads.hpp"

namespace ranksim::process {
namespace {

using namespace std::chrono_literals;
using State = Actor::State;

constexpr int kLooksToBeOutside = 2;

// A thread may be spinning on something that only another can bring about.
constexpr int kMostAnswersInTurn = 256;

// For a thread that has used up the timeout, once the others have done all that they can.
constexpr double kLastChanceS = 1;

constexpr double kPollS = 0.01;  // what a poll that fails costs on the ranks' clock

// So do this many looks at a file, if another rank sleeps.
constexpr std::uint64_t kCostlyLooks = 256;

// A loop of sleeps or polls is taken to be endless after this, if its clock has passed the timeout.
constexpr std::uint64_t kEndlessRounds = 10000;
constexpr auto kEndlessAfter = 1s;

double seconds_of(std::chrono::steady_clock::duration span) {
  return std::chrono::duration<double>(span).count();
}

}  // namespace

void Turns::enter(Actor& actor, Answer first) {
  actors_.push_back(&actor);
  make_ready(actor, std::move(first));
}

void Turns::make_ready(Actor& actor, Answer answer) {
  leave(actor, State::ready);
  actor.answer = std::move(answer);
  ready_.push_back(&actor);
}

void Turns::leave(Actor& actor, State state) {
  if (running_ == &actor) end_turn();
  if (actor.state == State::ready) std::erase(ready_, &actor);
  actor.state = state;
  actor.pause = {};
  actor.wakes_at.reset();
  actor.overran = false;
}

// Real ranks compute side by side, so of all the turns only the busiest thread's count as silence.
void Turns::end_turn() {
  const Clock::duration took = Clock::now() - turn_began_;
  const Clock::duration most = std::max(busiest_, busy_[std::exchange(running_, nullptr)] += took);
  progressed_ += took - (most - std::exchange(busiest_, most));
}

void Turns::respond(Actor& actor, Response response) {
  if (auto* const pause = std::get_if<Pause>(&response)) {
    leave(actor, State::paused);
    actor.pause = std::move(*pause);
    if (actor.pause.timeout_s) actor.wakes_at = now_s_ + *actor.pause.timeout_s;
  } else if (running_ != &actor) {
    make_ready(actor, std::get<Answer>(std::move(response)));
  } else if (++answers_in_turn_ < kMostAnswersInTurn) {
    send(actor, std::get<Answer>(std::move(response)));
  } else {
    // It gives way to the paused threads too, and lets the clock move.
    respond(actor, Pause{.polls = true});
    actor.answer = std::get<Answer>(std::move(response));
  }
}

void Turns::send(Actor& actor, Answer answer) {
  answer.skipped_s = server_.skipped_s;
  actor.socket.send(answer);
  answered_ = looked_ = Clock::now();
  seen_asleep_ = 0;
  spins_.begin_turn();
}

Turns::Standing Turns::advance(std::uint64_t progress) {
  if (progress != progress_) {
    progress_ = progress;
    progressed_ = turn_began_ = Clock::now();
    busy_.clear();
    busiest_ = {};
    progressed_s_ = now_s_;
    idle_rounds_ = 0;
  }
  if (running_ != nullptr) watch_running();
  if (running_ != nullptr) return Standing::moving;
  if (ready_.empty()) retry_paused();
  if (ready_.empty()) {
    const Standing standing = pass_time();
    if (ready_.empty()) return standing;
  }
  std::swap(ready_[rng_.below(ready_.size())], ready_.back());
  running_ = ready_.back();
  ready_.pop_back();
  running_->state = State::running;
  answers_in_turn_ = 0;
  turn_began_ = Clock::now();
  send(*running_, std::exchange(running_->answer, {}));
  return Standing::moving;
}

void Turns::watch_running() {
  const Clock::time_point now = Clock::now();
  if (now - looked_ < kLookEvery) return;
  looked_ = now;
  Actor& actor = *running_;
  const bool asleep = is_asleep(actor.process, actor.identity.thread);
  if (actor.socket.readable_within(0ms)) return;  // so it is we that it waits for
  seen_asleep_ = asleep ? seen_asleep_ + 1 : 0;
  const bool may_wait =
      asleep ? seen_asleep_ >= kLooksToBeOutside : spins_.may_spin(actor, actors_);
  if (!may_wait && !server_.is_overdue(answered_, timeout_s_)) return;
  went_outside_ = true;
  leave(actor, State::outside);
  actor.overran = !may_wait;
  if (may_wait || !spins_.trusts()) return;
  spins_.lose_trust();  // it may be spinning unseen, so the others get their full time
  progressed_ = now;
}

bool Turns::has_stalled() const {
  if (running_ != nullptr || !ready_.empty()) return false;
  const auto overran = [](const Actor* actor) { return actor->overran; };
  const auto may_go_on = [](const Actor* actor) {
    return (actor->state == State::outside && !actor->overran) || actor->pause.polls ||
           actor->wakes_at;
  };
  const bool is_last_chance = std::any_of(actors_.begin(), actors_.end(), overran) &&
                              std::none_of(actors_.begin(), actors_.end(), may_go_on);
  return server_.is_overdue(progressed_,
                            is_last_chance ? std::min(timeout_s_, kLastChanceS) : timeout_s_);
}

void Turns::retry_paused() {
  for (Actor* actor : actors_) {
    if (actor->state != State::paused || !actor->pause.attempt) continue;
    if (std::optional<Answer> answer = actor->pause.attempt())
      make_ready(*actor, std::move(*answer));
  }
}

Turns::Standing Turns::pass_time() {
  bool outside = false;
  bool polling = false;
  bool polls_cost = false;
  std::optional<double> next_s;
  for (const Actor* actor : actors_) {
    outside |= actor->state == State::outside;
    polling |= actor->pause.polls;
    polls_cost |= actor->pause.polls && !actor->pause.is_free;
    if (actor->wakes_at) next_s = std::min(*actor->wakes_at, next_s.value_or(*actor->wakes_at));
  }
  if (!outside && !polling && !next_s) return Standing::at_rest;

  const Clock::time_point now = Clock::now();
  const bool endless = idle_rounds_ >= kEndlessRounds && now_s_ - progressed_s_ >= timeout_s_ &&
                       now - progressed_ >= kEndlessAfter;
  if (endless || has_stalled()) return Standing::stalled;

  if (outside) {
    if (now - looked_ < kLookEvery) return Standing::moving;
    now_s_ += seconds_of(now - std::exchange(looked_, now));
  } else if (!polling || polls_cost || (next_s && idle_rounds_ < kCostlyLooks)) {
    skip_towards(next_s, polling);
  } else if (next_s) {
    // The rank that looks may be at work, and skipping on could fire a sleeper's deadline.
    went_outside_ = true;
    now_s_ += seconds_of(now - passed_);
  }
  passed_ = now;
  wake_due();
  return Standing::moving;
}

void Turns::skip_towards(std::optional<double> next_s, bool polling) {
  ++idle_rounds_;
  // Pollers get a few short steps before a long sleep is cut short, since they may count time.
  constexpr std::uint64_t kShortSteps = 1000;
  double step_s = next_s ? std::max(*next_s - now_s_, 0.0) : kPollS;
  if (polling && idle_rounds_ < kShortSteps) step_s = std::min(step_s, kPollS);
  now_s_ =
      next_s && now_s_ + step_s >= *next_s - 1e-12 ? std::max(now_s_, *next_s) : now_s_ + step_s;
  server_.skipped_s += step_s;
}

void Turns::wake_due() {
  for (Actor* actor : actors_) {
    if (actor->pause.polls || (actor->wakes_at && *actor->wakes_at <= now_s_))
      make_ready(*actor, std::exchange(actor->answer, {}));
  }
}

}  // namespace ranksim::process
