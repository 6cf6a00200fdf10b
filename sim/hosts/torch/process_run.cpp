#include "sim/hosts/torch/process_run.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <variant>

#include "sim/hosts/torch/explain.hpp"
#include "sim/hosts/torch/gathering.hpp"
#include "sim/judge/verdict.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/os/child.hpp"
#include "sim/os/threads.hpp"

namespace ranksim::torch {
namespace {

using namespace std::chrono_literals;

// How long a thread that has made no call yet may put off the verdict.
constexpr double kGraceForThreadsS = 2;
constexpr auto kWaitForStack = 1000ms;

}  // namespace

ProcessRun::ProcessRun(Server& server, const Plan& plan, int size)
    : server_(server),
      plan_(plan),
      size_(size),
      world_({size, Rules::gloo, plan.seed, plan.sum_order, plan.allowances, false,
              plan.script ? &*plan.script : nullptr}),
      watcher_(world_.state()),
      service_(world_, watcher_.clocks(), plan.keeps_contributions),
      turns_(server, world_.chooser(), plan.timeout_s, SpinWatch::Kernel::ignored),
      results_(static_cast<std::size_t>(size)) {
  turns_.at_rest = [this](bool may_come) { return world_.decide_receive(may_come); };
}

ProcessRun::ProcessRun(Server& server, const Plan& plan, const std::vector<ClientThread*>& ranks)
    : ProcessRun(server, plan, static_cast<int>(ranks.size())) {
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    ranks_[static_cast<Rank>(rank)] = ranks[rank];
    turns_.enter(*ranks[rank], {.text = rank < plan_.jobs.size() ? plan_.jobs[rank] : ""});
  }
}

ProcessRun::ProcessRun(ProcessRun& earlier, const Answer& release)
    : ProcessRun(earlier.server_, earlier.plan_, earlier.size_) {
  service_.take_over(earlier.service_);
  ranks_ = std::exchange(earlier.ranks_, {});
  for (Rank rank = 0; rank < size_; ++rank) {
    if (!ranks_.contains(rank)) world_.finish(rank);
  }
  for (ClientThread* client : std::vector(earlier.turns_.clients())) {
    const State state = client->state;
    const bool has_answer = state == State::ready;
    if (state == State::paused || earlier.interrupted_.contains(client))
      client->socket.send(release);
    earlier.turns_.let_go(*client);
    turns_.enter(*client, std::exchange(client->answer, {}));
    if (!has_answer) turns_.leave(*client, State::outside);
  }
}

bool ProcessRun::advance() {
  if (auto reason = service_.spoiled_by_running_on())
    interruption_ = judge::undecided(std::move(*reason));
  if (interruption_ || stands_still_) return false;
  if (auto reason = server_.reason_to_stop()) {
    if (!world_.is_doomed()) interruption_ = judge::undecided(std::move(*reason));
    return false;
  }
  if (plan_.is_of_test && !has_paused()) ++steps_;
  // The one rank of a comparison may train without any call.
  const Turns::Standing standing =
      turns_.advance(service_.progress() + steps_ + transcript_.gradients.steps());
  const bool is_stuck = standing == Turns::Standing::stalled ||
                        (standing == Turns::Standing::at_rest && !other_threads_stir());
  if (!is_stuck || service_.lets_hosts_run_on()) return true;
  has_stalled_ = standing == Turns::Standing::stalled;
  return false;
}

bool ProcessRun::has(const ClientThread& client) const {
  return std::ranges::count(turns_.clients(), &client) != 0;
}

bool ProcessRun::has_process(pid_t process) const {
  return std::ranges::count(turns_.clients(), process, &ClientThread::process) != 0;
}

bool ProcessRun::has_paused() const {
  return std::ranges::count(turns_.clients(), State::paused, &ClientThread::state) != 0;
}

bool ProcessRun::has_waiter() const {
  return has_paused() || std::ranges::any_of(world_.state().ranks, [](const auto& rank) {
           return rank.queues && !rank.queues->unfinished().empty();
         });
}

void ProcessRun::handle(ClientThread& client, std::optional<Request>& request) {
  quiet_ = {};
  if (idle_.erase(client.identity.rank) != 0) remarks_.erase(client.identity.rank);
  if (!request) return hung_up(client);
  if (const auto* exited = std::get_if<Exited>(&*request)) return ended(*exited);
  if (const auto* join = std::get_if<Join>(&*request)) return joined(client, *join);
  if (client.state == State::stranger || client.state == State::ended) {
    interruption_ = serve_outsider(server_, client, *request);
    return;
  }

  const Rank rank = client.identity.rank;
  if (auto* observed = std::get_if<Observed>(&*request)) {
    if (plan_.keeps_transcript) transcript_.add(rank, observed->observation);
    watcher_.add(rank, std::move(observed->observation));
  } else if (auto* finish = std::get_if<Finish>(&*request)) {
    results_[static_cast<std::size_t>(rank)] = std::move(finish->result);
    remarks_[rank] = std::move(finish->remarks);
    finish_rank(rank);
    client.socket.send(Answer{});
  } else if (const auto* sleep = std::get_if<Sleep>(&*request)) {
    turns_.respond(client, sleep->polls ? Pause{.polls = true, .is_free = true}
                                        : Pause{.timeout_s = sleep->seconds});
  } else if (auto* fail = std::get_if<Fail>(&*request)) {
    failed(client, *fail);
  } else if (std::holds_alternative<Remarks>(*request)) {  // that have come too late
    client.socket.send(Answer{});
  } else if (const auto* lacking = std::get_if<Unsupported>(&*request)) {
    lacks_.try_emplace(rank, describe_lack(fmt::format("rank {}", rank), *lacking));
    turns_.respond(client, Pause{});
  } else {
    const model::RoundingScope rounding(plan_.rounding);
    turns_.respond(client, service_.serve(*request, {client.socket, rank, turns_.now_s()}));
  }
}

void ProcessRun::joined(ClientThread& client, const Join& join) {
  client.identity = join;
  if (join.role == Join::Role::helper) return turns_.enter(client, {});
  client.state = State::joined;  // for the next run
  if (join.role != Join::Role::spawned || plan_.ranks == 0) return;
  interruption_ =
      judge::undecided("a rank started ranks of its own; run such a script without --ranks");
  interruption_->grounds = detail::Grounds::starts_ranks;
}

void ProcessRun::failed(ClientThread& client, Fail& fail) {
  const Rank rank = client.identity.rank;
  if (fail.exits) exited_.insert(rank);
  if (auto reason = service_.describe_running_on(rank))  // its values may be the cause
    interruption_ = judge::undecided(std::move(*reason));
  world_.park(rank, {fail.kind, std::move(fail.what), {}, std::move(fail.stack)});
  if (!plan_.is_of_test) return turns_.respond(client, Pause{});
  finish_rank(rank);
  client.socket.send(Answer{});
}

void ProcessRun::finish_rank(Rank rank) {
  ++steps_;
  if (world_.status(rank) == model::Status::runnable) world_.finish(rank);
  ranks_.erase(rank);
  for (ClientThread* client : std::vector(turns_.clients())) {
    if (client->identity.rank == rank) turns_.let_go(*client);
  }
}

void ProcessRun::hung_up(ClientThread& client) {
  if (client.state <= State::joined || client.state == State::ended || client.is_helper())
    return turns_.let_go(client);
  if (client.identity.role == Join::Role::launched)
    return turns_.leave(client, State::outside);  // until Exited
  // A test ends the workers of its pool, and the peers of a rank that has failed.
  const bool is_meant = plan_.is_of_test && (client.state == State::outside || is_doomed());
  if (!is_meant) world_.park(client.identity.rank, {.what = kEndedAbruptly});
  finish_rank(client.identity.rank);
}

void ProcessRun::ended(const Exited& exited) {
  if (exited.rank == kNoRank) {
    server_.launcher_status = exited.status;
    return;
  }
  if (exited.rank >= size_) return;
  const auto index = static_cast<std::size_t>(exited.rank);
  const bool owes_result = index < plan_.jobs.size() && results_[index].empty();
  if (WIFEXITED(exited.status)) exited_.insert(exited.rank);
  if (exited.status != 0 || owes_result) {
    world_.park(exited.rank, {.what = os::describe_exit(exited.status) +
                                      (owes_result ? " before it returned" : "")});
  }
  finish_rank(exited.rank);
}

// A thread that has not been heard from may be on its way to the call that the others wait for.
bool ProcessRun::other_threads_stir() {
  const auto stirs = [&](const auto& rank) {
    const ClientThread* const client = rank.second;
    if (client->state != State::paused) return false;
    const std::vector<pid_t> threads = os::threads_of(client->process);
    return std::any_of(threads.begin(), threads.end(), [&](pid_t thread) {
      const auto is_it = [&](const ClientThread* known) {
        return known->identity.thread == thread;
      };
      return thread != gettid() &&
             std::none_of(turns_.clients().begin(), turns_.clients().end(), is_it) &&
             os::activity_of(client->process, thread) == os::Activity::working;
    });
  };
  if (rested_at_ != world_.calls()) rested_ = {};
  rested_at_ = world_.calls();
  return rested_.seconds() < kGraceForThreadsS && !world_.is_doomed() &&
         std::any_of(ranks_.begin(), ranks_.end(), stirs);
}

// A rank that is outside answers from its signal handler.
bool ProcessRun::interrupt(ClientThread& client) const {
  return client.state == State::outside && client.socket.fd() >= 0 &&
         tgkill(client.process, client.identity.thread, SIGURG) == 0 &&
         client.socket.readable_within(kWaitForStack);
}

bool ProcessRun::find_idle_ranks(pid_t idle) {
  for (const auto& [rank, client] : std::map(ranks_)) {
    if (client->state == State::outside && client->process == idle) idle_.insert(rank);
    if (idle_.contains(rank) || !interrupt(*client)) continue;
    std::optional<Request> reply = client->socket.receive<Request>();
    const Remarks* const remarks = reply ? std::get_if<Remarks>(&*reply) : nullptr;
    if (remarks != nullptr && remarks->stack.empty()) remarks_[rank] = *remarks;
    handle(*client, reply);
    if (remarks != nullptr && remarks->stack.empty()) idle_.insert(rank);
  }
  return std::ranges::all_of(ranks_, [&](const auto& rank) {
    const ClientThread& client = *rank.second;
    return idle_.contains(rank.first) ||
           (client.state == State::paused && !client.pause.polls && !client.wakes_at);
  });
}

void ProcessRun::end_between_calls() {
  for (const auto& [rank, client] : ranks_) idle_.insert(rank);
}

void ProcessRun::kill_ranks(bool all, pid_t spared) const {
  for (const auto& [rank, client] : ranks_) {
    const bool is_out_of_reach = client->state == State::outside &&
                                 !interrupted_.contains(client) &&
                                 world_.status(rank) == model::Status::parked;
    if ((all || is_out_of_reach) && client->process != spared) kill(client->process, SIGKILL);
  }
}

void ProcessRun::ask_for_remarks(ClientThread& client) {
  if (client.socket.fd() < 0 || remarks_.contains(client.identity.rank) ||
      idle_.contains(client.identity.rank))
    return;
  if (client.state == State::paused) {
    client.socket.send(Answer{.kind = Answer::Kind::explain});
  } else if (interrupt(client)) {
    interrupted_.insert(&client);
  } else {
    return;
  }
  std::optional<Request> reply = client.socket.receive<Request>();
  while (reply && std::holds_alternative<Observed>(*reply) &&
         client.socket.readable_within(kWaitForStack))
    reply = client.socket.receive<Request>();
  if (reply && std::holds_alternative<Remarks>(*reply))
    remarks_[client.identity.rank] = std::get<Remarks>(std::move(*reply));
}

void ProcessRun::blame_stalled() {
  const auto waits_in_call = [&](Rank rank) {
    return std::any_of(turns_.clients().begin(), turns_.clients().end(),
                       [&](const ClientThread* client) {
                         return client->identity.rank == rank && client->pause.give_up;
                       });
  };
  for (const auto& [rank, client] : ranks_) {
    if (world_.status(rank) != model::Status::runnable || waits_in_call(rank) ||
        lacks_.contains(rank))
      continue;
    ask_for_remarks(*client);
    const std::string what = client->state == State::paused
                                 ? "keeps sleeping or polling for something that does not come"
                             : stands_still_
                                 ? "waits for a lock, a queue or a pipe that no process can serve"
                                 : turns_.describe_stall();
    world_.park(rank, {FindingKind::stalled, what, {}, remarks_[rank].stack});
  }
}

// Ranks that all leave of their own accord before they meet have shown nothing, right or wrong.
std::optional<std::string> ProcessRun::lack_of_grounds() const {
  if (!lacks_.empty() && !world_.is_doomed()) return lacks_.begin()->second;
  if (auto loss = service_.describe_lost_data(); loss && !world_.is_doomed()) return loss;
  const auto& faults = world_.state().faults;
  const auto is_exit = [&](const auto& fault) { return exited_.contains(fault.first); };
  const bool is_reference = plan_.keeps_transcript && size_ == 1 && faults.empty();
  if (is_reference || !plan_.jobs.empty() || service_.has_groups() ||
      !std::all_of(faults.begin(), faults.end(), is_exit))
    return {};
  return describe_no_group(faults.empty() ? ""
                                          : fmt::format("rank {} {}", faults.begin()->first,
                                                        faults.begin()->second.what));
}

void ProcessRun::diagnose(Outcome& outcome) {
  if (auto reason = lack_of_grounds()) {
    outcome = judge::undecided(std::move(*reason));
    return;
  }
  for (const ClientThread* client : turns_.clients()) {
    if (client->pause.give_up) client->pause.give_up();
  }
  world_.diagnose(outcome);
  drop_consequences(outcome);
  if (judge::has_error(outcome) || (plan_.strict && !outcome.findings.empty())) {
    for (const auto& [rank, client] : ranks_) ask_for_remarks(*client);
    add_causes(outcome, remarks_);
    name_synced_states(outcome, world_);
  }
  judge::add_findings(outcome, watcher_.conclude(outcome), plan_.allowances);
  judge::settle_verdict(outcome, plan_.strict, plan_.allowances);
}

Trial ProcessRun::conclude() {
  for (const Rank rank : idle_) {
    if (world_.status(rank) == model::Status::runnable) world_.finish(rank, model::Ending::went_on);
  }
  if (has_stalled_ || stands_still_) blame_stalled();
  Trial trial{interruption_.value_or(Outcome()),
              std::move(results_),
              {},
              world_.coarsest_epsilon(),
              world_.collected_on_rank_zero()};
  Outcome& outcome = trial.outcome;
  if (!interruption_) diagnose(outcome);
  server_.flush_output();
  const auto& groups = world_.state().groups;
  outcome.rules = groups[groups.size() > 1 ? 1 : 0]->rules;  // of the program's first group
  outcome.seed = plan_.seed;
  outcome.ranks = size_;
  outcome.calls = world_.calls();
  outcome.trace_hash = service_.trace_hash();
  outcome.openings = world_.openings();
  trial.file_left_behind = watcher_.files().file_left_behind();
  if (outcome.openings)
    outcome.openings->uses_store = service_.depends_on_store_order() && outcome.ranks > 1;
  if (!plan_.is_of_test) turns_.add_notice(outcome);
  trial.contributions = service_.take_contributions();
  trial.transcript = std::move(transcript_);
  for (Rank rank = 0; rank < outcome.ranks; ++rank) {
    const model::Call* const last = world_.last_call(rank);
    trial.last_calls.push_back(last == nullptr ? Stack() : last->extra().caller.stack);
  }
  return trial;
}

}  // namespace ranksim::torch
