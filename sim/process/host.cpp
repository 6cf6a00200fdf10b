#include "sim/process/host.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "sim/model/rank_text.hpp"
#include "sim/process/explain.hpp"
#include "sim/process/gathering.hpp"
#include "sim/process/tensor_service.hpp"
#include "sim/process/threads.hpp"
#include "sim/process/turns.hpp"
#include "sim/scenario/endings.hpp"
#include "sim/scenario/host.hpp"

namespace ranksim::process {
namespace {

using namespace std::chrono_literals;

// How long a thread that has made no call yet may put off the verdict.
constexpr auto kGraceForThreads = 2s;
constexpr auto kWaitForStack = 1000ms;

class ProcessRun {
 public:
  ProcessRun(Server& server, const Plan& plan, std::vector<Actor*> ranks)
      : server_(server),
        plan_(plan),
        ranks_(std::move(ranks)),
        world_({static_cast<int>(ranks_.size()), Rules::gloo, plan.seed, plan.sum_order,
                plan.allowances}),
        service_(world_),
        turns_(server, plan.seed, plan.timeout_s, SpinWatch::Kernel::ignored),
        results_(ranks_.size()) {}

  ProcessRun(const ProcessRun&) = delete;
  ProcessRun& operator=(const ProcessRun&) = delete;
  ~ProcessRun() {
    for (Actor* actor : turns_.actors()) actor->pause = {};
  }

  Trial run() {
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank)
      turns_.enter(*ranks_[rank], {.text = rank < plan_.jobs.size() ? plan_.jobs[rank] : ""});
    Turns::Standing standing = Turns::Standing::moving;
    while (!interruption_) {
      if (auto reason = server_.reason_to_stop()) {
        if (!world_.is_doomed()) interruption_ = undecided(std::move(*reason));
        break;
      }
      standing = turns_.advance(service_.progress() + endings_);
      if (standing == Turns::Standing::stalled) break;
      if (standing == Turns::Standing::at_rest && !other_threads_stir()) break;
      if (auto event = server_.next_event(Turns::kLookEvery)) handle(event->actor, event->request);
    }
    if (standing == Turns::Standing::stalled) blame_stalled();
    return conclude();
  }

 private:
  using State = Actor::State;
  using Clock = std::chrono::steady_clock;

  void handle(Actor& actor, std::optional<Request>& request) {
    if (!request) return hung_up(actor);
    if (const auto* exited = std::get_if<Exited>(&*request)) return ended(*exited);
    if (const auto* join = std::get_if<Join>(&*request)) return joined(actor, *join);
    if (actor.state == State::stranger || actor.state == State::ended) {
      interruption_ = serve_outsider(server_, actor, *request);
      return;
    }

    const Rank rank = actor.identity.rank;
    if (auto* finish = std::get_if<Finish>(&*request)) {
      results_[static_cast<std::size_t>(rank)] = std::move(finish->result);
      remarks_[rank] = std::move(finish->remarks);
      finish_rank(rank);
      actor.socket.send(Answer{});
    } else if (const auto* sleep = std::get_if<Sleep>(&*request)) {
      turns_.respond(actor, sleep->polls ? Pause{.polls = true, .is_free = true}
                                         : Pause{.timeout_s = sleep->seconds});
    } else if (auto* fail = std::get_if<Fail>(&*request)) {
      if (fail->exits) exited_.insert(rank);
      world_.park(rank, {fail->kind, std::move(fail->what), {}, std::move(fail->stack)});
      turns_.respond(actor, Pause{});
    } else if (const auto* lacking = std::get_if<Unsupported>(&*request)) {
      lacks_.try_emplace(rank, describe_lack(fmt::format("rank {}", rank), *lacking));
      turns_.respond(actor, Pause{});
    } else {
      const model::RoundingScope rounding(plan_.rounding);
      turns_.respond(actor, service_.serve(*request, {actor.socket, rank}));
    }
  }

  void joined(Actor& actor, const Join& join) {
    actor.identity = join;
    if (join.role == Join::Role::helper) return turns_.enter(actor, {});
    actor.state = State::joined;  // for the next run
    if (join.role == Join::Role::spawned && plan_.ranks != 0)
      interruption_ =
          undecided("a rank started ranks of its own; run such a script without --ranks");
  }

  void finish_rank(Rank rank) {
    ++endings_;
    if (world_.status(rank) == model::Status::runnable) world_.finish(rank);
    for (Actor* actor : turns_.actors()) {
      if (actor->identity.rank == rank && actor->state != State::joined)
        turns_.leave(*actor, State::ended);
    }
  }

  void hung_up(Actor& actor) {
    if (actor.state <= State::joined || actor.state == State::ended || actor.is_helper())
      return turns_.leave(actor, State::ended);
    if (actor.identity.role == Join::Role::launched)
      return turns_.leave(actor, State::outside);  // until Exited
    world_.park(actor.identity.rank, {.what = "ended abruptly, by a signal or os._exit"});
    finish_rank(actor.identity.rank);
  }

  void ended(const Exited& exited) {
    if (exited.rank == kNoRank) {
      server_.launcher_status = exited.status;
      return;
    }
    if (exited.rank >= static_cast<Rank>(ranks_.size())) return;
    const auto index = static_cast<std::size_t>(exited.rank);
    const bool owes_result = index < plan_.jobs.size() && results_[index].empty();
    if (WIFEXITED(exited.status)) exited_.insert(exited.rank);
    if (exited.status != 0 || owes_result) {
      world_.park(exited.rank, {.what = scenario::describe_exit(exited.status) +
                                        (owes_result ? " before it returned" : "")});
    }
    finish_rank(exited.rank);
  }

  // A thread that has not been heard from may be on its way to the call that the others wait for.
  bool other_threads_stir() {
    const auto stirs = [&](const Actor* actor) {
      if (actor->state != State::paused) return false;
      const std::vector<pid_t> threads = threads_of(actor->process);
      return std::any_of(threads.begin(), threads.end(), [&](pid_t thread) {
        const auto is_it = [&](const Actor* known) { return known->identity.thread == thread; };
        return std::none_of(turns_.actors().begin(), turns_.actors().end(), is_it) &&
               activity_of(actor->process, thread) == Activity::working;
      });
    };
    if (rested_at_ != world_.calls()) rested_ = Clock::now();
    rested_at_ = world_.calls();
    return Clock::now() - rested_ < kGraceForThreads && !world_.is_doomed() &&
           std::any_of(ranks_.begin(), ranks_.end(), stirs);
  }

  // A rank that is outside is interrupted, and answers from its signal handler.
  void ask_for_remarks(Actor& actor) {
    if (actor.socket.fd() < 0 || remarks_.contains(actor.identity.rank)) return;
    if (actor.state == State::paused) {
      actor.socket.send(Answer{.kind = Answer::Kind::explain});
    } else if (actor.state != State::outside || kill(actor.process, SIGURG) != 0 ||
               !actor.socket.readable_within(kWaitForStack)) {
      return;
    }
    std::optional<Request> reply = actor.socket.receive<Request>();
    if (reply && std::holds_alternative<Remarks>(*reply))
      remarks_[actor.identity.rank] = std::get<Remarks>(std::move(*reply));
  }

  void blame_stalled() {
    const auto waits_in_call = [&](Rank rank) {
      return std::any_of(turns_.actors().begin(), turns_.actors().end(), [&](const Actor* actor) {
        return actor->identity.rank == rank && actor->pause.give_up;
      });
    };
    for (Actor* actor : ranks_) {
      const Rank rank = actor->identity.rank;
      if (world_.status(rank) != model::Status::runnable || waits_in_call(rank) ||
          lacks_.contains(rank))
        continue;
      ask_for_remarks(*actor);
      const std::string what =
          actor->state == State::paused
              ? "keeps sleeping or polling for something that does not come"
              : fmt::format("made no call for {} s\nIf it is only slow, raise --timeout.",
                            plan_.timeout_s);
      world_.park(rank, {FindingKind::stalled, what, {}, remarks_[rank].stack});
    }
  }

  // Ranks that all leave of their own accord before they meet have shown nothing, right or wrong.
  [[nodiscard]] std::optional<std::string> lack_of_grounds() const {
    if (!lacks_.empty() && !world_.is_doomed()) return lacks_.begin()->second;
    const auto& faults = world_.state().faults;
    const auto is_exit = [&](const auto& fault) { return exited_.contains(fault.first); };
    if (!plan_.jobs.empty() || service_.has_groups() ||
        !std::all_of(faults.begin(), faults.end(), is_exit))
      return {};
    return describe_no_group(faults.empty() ? ""
                                            : fmt::format("rank {} {}", faults.begin()->first,
                                                          faults.begin()->second.what));
  }

  void diagnose(Outcome& outcome) {
    if (auto reason = lack_of_grounds()) {
      outcome = undecided(std::move(*reason));
      return;
    }
    for (const Actor* actor : turns_.actors()) {
      if (actor->pause.give_up) actor->pause.give_up();
    }
    world_.diagnose(outcome);
    drop_consequences(outcome);
    scenario::settle_verdict(outcome, plan_.strict, plan_.allowances);
    if (outcome.verdict != Verdict::finding) return;
    for (Actor* actor : ranks_) ask_for_remarks(*actor);
    add_causes(outcome, remarks_);
    name_synced_states(outcome, world_);
  }

  Trial conclude() {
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
    outcome.ranks = static_cast<int>(ranks_.size());
    outcome.calls = world_.calls();
    outcome.trace_hash = service_.trace_hash();
    if (turns_.went_outside()) outcome.notices.emplace_back(kOutsideNotice);
    for (Rank rank = 0; rank < outcome.ranks; ++rank) {
      const model::Call* const last = world_.last_call(rank);
      trial.last_calls.push_back(last == nullptr ? Stack() : last->extra().caller.stack);
    }
    return trial;
  }

  Server& server_;
  const Plan& plan_;
  std::vector<Actor*> ranks_;
  model::World world_;  // whose own group is where the ranks declare the groups that they make
  TensorService service_;
  Turns turns_;
  std::vector<std::string> results_;
  std::map<Rank, Remarks> remarks_;
  std::map<Rank, std::string> lacks_;
  std::set<Rank> exited_;  // on purpose
  std::optional<Outcome> interruption_;
  std::uint64_t endings_ = 0;
  std::uint64_t rested_at_ = UINT64_MAX;
  Clock::time_point rested_;
};

}  // namespace

Trial run_processes(Server& server, const Plan& plan) {
  server.forget_ended();
  Gathering gathering = gather_ranks(server, plan.ranks, plan.timeout_s);
  if (!gathering.ranks.empty()) return ProcessRun(server, plan, std::move(gathering.ranks)).run();
  server.flush_output();
  gathering.outcome.seed = plan.seed;
  return {std::move(gathering.outcome), {}, {}};
}

}  // namespace ranksim::process
