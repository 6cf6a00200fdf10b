#include "sim/hosts/server/turns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <variant>

#include "sim/os/threads.hpp"

namespace ranksim::server {
namespace {

using namespace std::chrono_literals;
using State = ClientThread::State;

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

// A loop that looks and sleeps is let run on to its sleep, or the wall clock would pick the line
// that is reported.
constexpr std::uint64_t kMostLastLooks = 4;

double seconds_of(std::chrono::steady_clock::duration span) {
  return std::chrono::duration<double>(span).count();
}

}  // namespace

void Turns::enter(ClientThread& client, Answer first) {
  clients_.push_back(&client);
  make_ready(client, std::move(first));
}

void Turns::make_ready(ClientThread& client, Answer answer) {
  leave(client, State::ready);
  client.answer = std::move(answer);
  ready_.push_back(&client);
}

void Turns::leave(ClientThread& client, State state) {
  if (running_ == &client) end_turn();
  if (client.state == State::ready) std::erase(ready_, &client);
  client.state = state;
  client.pause = {};
  client.wakes_at.reset();
  client.overran = false;
}

void Turns::let_go(ClientThread& client) {
  leave(client, State::ended);
  std::erase(clients_, &client);
}

// Real ranks compute side by side, so of all the turns only the busiest thread's count as silence.
void Turns::end_turn() {
  const Clock::duration took = Clock::now() - turn_began_;
  const Clock::duration most = std::max(busiest_, busy_[std::exchange(running_, nullptr)] += took);
  progressed_ += took - (most - std::exchange(busiest_, most));
}

void Turns::respond(ClientThread& client, Response response) {
  if (auto* const pause = std::get_if<Pause>(&response)) {
    leave(client, State::paused);
    client.pause = std::move(*pause);
    if (client.pause.timeout_s) client.wakes_at = now_s_ + *client.pause.timeout_s;
  } else if (running_ != &client) {
    make_ready(client, std::get<Answer>(std::move(response)));
  } else if (++answers_in_turn_ < kMostAnswersInTurn) {
    send(client, std::get<Answer>(std::move(response)));
  } else {
    // It gives way to the paused threads too, and lets the clock move.
    respond(client, Pause{.polls = true});
    client.answer = std::get<Answer>(std::move(response));
  }
}

void Turns::send(ClientThread& client, Answer answer) {
  answer.skipped_s = server_.skipped_s;
  client.socket.send(answer);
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
    idle_rounds_ = last_looks_ = 0;
  }
  if (running_ != nullptr) watch_running();
  if (running_ != nullptr) return Standing::moving;
  if (ready_.empty()) retry_paused();
  const auto may_wake = [](const ClientThread* client) {
    return client->state == State::outside || client->wakes_at;
  };
  while (ready_.empty() && at_rest && at_rest(std::ranges::any_of(clients_, may_wake)))
    retry_paused();
  if (ready_.empty()) {
    const Standing standing = pass_time();
    if (ready_.empty()) return standing;
  }
  std::swap(ready_[chooser_.pick(model::Chooser::Question::next_thread, ready_.size())],
            ready_.back());
  running_ = ready_.back();
  ready_.pop_back();
  model::invariant(running_->state == State::ready, "only a thread that is ready gets a turn");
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
  ClientThread& client = *running_;
  const bool asleep = os::is_asleep(client.process, client.identity.thread);
  if (client.socket.readable_within(0ms)) return;  // so it is we that it waits for
  seen_asleep_ = asleep ? seen_asleep_ + 1 : 0;
  const bool may_wait =
      asleep ? seen_asleep_ >= kLooksToBeOutside : spins_.may_spin(client, clients_);
  if (!may_wait && !server_.is_overdue(seconds_of(now - answered_), timeout_s_)) return;
  went_outside_ = true;
  leave(client, State::outside);
  client.overran = !may_wait;
  if (may_wait || !spins_.trusts()) return;
  spins_.lose_trust();  // it may be spinning unseen, so the others get their full time
  progressed_ = now;
}

bool Turns::has_stalled() const {
  if (running_ != nullptr || !ready_.empty()) return false;
  const auto overran = [](const ClientThread* client) { return client->overran; };
  const auto may_go_on = [](const ClientThread* client) {
    return (client->state == State::outside && !client->overran) || client->pause.polls ||
           client->wakes_at;
  };
  const bool is_last_chance = std::any_of(clients_.begin(), clients_.end(), overran) &&
                              std::none_of(clients_.begin(), clients_.end(), may_go_on);
  return server_.is_overdue(seconds_of(Clock::now() - progressed_),
                            is_last_chance ? std::min(timeout_s_, kLastChanceS) : timeout_s_);
}

std::string Turns::describe_stall() const {
  return fmt::format("made no call for {} s\nIf it is only slow, raise --timeout.", timeout_s_);
}

void Turns::add_notice(Outcome& outcome) const {
  if (!went_outside_) return;
  outcome.notices.emplace_back(
      "a rank may have waited outside the simulator, so others went on, and the order of their "
      "steps "
      "may vary between runs");
}

void Turns::retry_paused() {
  for (ClientThread* client : clients_) {
    if (client->state != State::paused || !client->pause.attempt) continue;
    if (std::optional<Answer> answer = client->pause.attempt())
      make_ready(*client, std::move(*answer));
  }
}

Turns::Standing Turns::pass_time() {
  bool outside = false;
  bool polling = false;
  bool polls_cost = false;
  std::optional<double> next_s;
  for (const ClientThread* client : clients_) {
    outside |= client->state == State::outside;
    polling |= client->pause.polls;
    polls_cost |= client->pause.polls && !client->pause.is_free;
    if (client->wakes_at) next_s = std::min(*client->wakes_at, next_s.value_or(*client->wakes_at));
  }
  if (!outside && !polling && !next_s) return Standing::at_rest;

  const Clock::time_point now = Clock::now();
  const bool endless = idle_rounds_ >= kEndlessRounds && now_s_ - progressed_s_ >= timeout_s_ &&
                       now - progressed_ >= kEndlessAfter;
  const bool only_looks = polling && !polls_cost && !outside;
  if ((endless || has_stalled()) && !(only_looks && ++last_looks_ <= kMostLastLooks))
    return Standing::stalled;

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
  for (ClientThread* client : clients_) {
    if (client->pause.polls || (client->wakes_at && *client->wakes_at <= now_s_))
      make_ready(*client, std::exchange(client->answer, {}));
  }
}

}  // namespace ranksim::server
