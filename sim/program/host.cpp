#include "sim/program/host.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "ranksim/error.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/process/explain.hpp"
#include "sim/process/threads.hpp"
#include "sim/process/torchrun.hpp"
#include "sim/process/turns.hpp"
#include "sim/program/children.hpp"
#include "sim/program/communicators.hpp"
#include "sim/program/standins.hpp"
#include "sim/program/symbols.hpp"
#include "sim/report/sources.hpp"
#include "sim/scenario/endings.hpp"
#include "sim/scenario/host.hpp"
#include "sim/scenario/limits.hpp"

namespace ranksim::program {
namespace {

using namespace std::chrono_literals;
using process::Actor;

constexpr auto kScanEvery = 10ms;
constexpr int kScansToBeStuck = 3;  // one scan can miss a thread that wakes another
constexpr auto kQuietAfterFault = 1s;

class ProgramRun {
 public:
  explicit ProgramRun(const Plan& plan)
      : plan_(plan),
        server_(plan.check_interrupt),
        world_({.ranks = plan.ranks, .seed = plan.seed, .allowances = plan.allowances}),
        machine_(world_),
        nccl_(machine_),
        turns_(server_, plan.seed, plan.timeout_s, process::SpinWatch::Kernel::watched) {
    if (plan.time_s) server_.limit_time(*plan.time_s);
  }

  ProgramRun(const ProgramRun&) = delete;
  ProgramRun& operator=(const ProgramRun&) = delete;
  ~ProgramRun() {
    for (Actor* actor : turns_.actors()) actor->pause = {};
  }

  Outcome run() {
    for (Rank rank = 0; rank < (plan_.process_per_rank ? plan_.ranks : 1); ++rank) start(rank);
    while (true) {
      static_cast<void>(turns_.advance(machine_.progress()));
      if (auto event = server_.next_event(process::Turns::kLookEvery))
        handle(event->actor, event->request);
      if (Clock::now() - scanned_ > kScanEvery && is_over()) return conclude();
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  void start(Rank rank) {
    auto variables = standin_variables(server_.address());
    if (plan_.process_per_rank)
      variables.merge(process::torchrun_variables(rank, plan_.ranks, 1, port_));
    std::array<process::Descriptor, 3> ends;
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      std::array<int, 2> pipe{-1, -1};
      const int made = pipe2(pipe.data(), O_CLOEXEC);
      server_.relay(process::Descriptor::checked(made == 0 ? pipe[0] : -1, "cannot make a pipe"),
                    label_of(rank), stream);
      ends.at(static_cast<std::size_t>(stream)) = process::Descriptor(pipe[1]);
    }
    running_[start_child(plan_.words, variables, {STDIN_FILENO, ends[1].get(), ends[2].get()})] =
        rank;
  }

  [[nodiscard]] Rank label_of(Rank rank) const {
    return plan_.process_per_rank ? rank : process::kNoRank;
  }

  void handle(Actor& actor, std::optional<process::Request>& request) {
    stuck_scans_ = 0;
    if (!request) return turns_.leave(actor, Actor::State::ended);
    if (const auto* join = std::get_if<process::Join>(&*request)) {
      actor.identity = *join;
      return turns_.enter(actor, {});
    }
    const auto& step = std::get<DeviceStep>(*request);
    const Asked asked{step, machine_.context_of(actor.process), actor.identity.thread,
                      symbols_.stack_of(step.stack)};
    if (!step.is_poll()) machine_.note_progress();
    if (step.verb == DeviceStep::Verb::unsupported) {
      lacks_.try_emplace(step.device, process::describe_lack(fmt::format("rank {}", step.device),
                                                             {step.name, asked.stack}));
      return turns_.respond(actor, process::Pause{});
    }
    if (auto stopped = nccl_.stop_early_read(asked)) return turns_.respond(actor, *stopped);
    if (auto stopped = nccl_.stop_unpolled_use(asked)) return turns_.respond(actor, *stopped);
    turns_.respond(actor, step.verb < DeviceStep::Verb::unique_id ? serve_cuda(machine_, asked)
                                                                  : nccl_.serve(asked));
    machine_.advance();
  }

  // Whether each thread waits for the simulator, or for another thread.
  [[nodiscard]] bool is_stuck() const {
    std::set<pid_t> paused;
    for (const Actor* actor : turns_.actors()) {
      if (actor->state == Actor::State::ready || actor->pause.polls) return false;
      if (actor->state == Actor::State::paused) paused.insert(actor->identity.thread);
    }
    std::set<pid_t> processes;
    for (const Actor* actor : turns_.actors()) processes.insert(actor->process);
    for (const auto& [launched, rank] : running_) {
      for (const pid_t each : family_of(launched)) processes.insert(each);
    }
    return std::all_of(processes.begin(), processes.end(), [&](pid_t each) {
      const std::vector<pid_t> threads = process::threads_of(each);
      return std::all_of(threads.begin(), threads.end(), [&](pid_t thread) {
        return paused.contains(thread) ||
               process::activity_of(each, thread) >= process::Activity::locked;
      });
    });
  }

  bool is_over() {
    scanned_ = Clock::now();
    std::erase_if(running_, [&](const auto& entry) {
      int status = 0;
      if (waitpid(entry.first, &status, WNOHANG) == 0) return false;
      if (status != 0) failures_[entry.second] = status;
      machine_.note_progress();
      return true;
    });
    time_up_ = running_.empty() ? std::nullopt : server_.reason_to_stop();
    if (time_up_) return true;
    if (std::exchange(progress_, machine_.progress()) != machine_.progress()) {
      progressed_ = scanned_;
      stuck_scans_ = 0;
      return false;
    }
    stuck_scans_ = is_stuck() ? stuck_scans_ + 1 : 0;
    const auto quiet = scanned_ - progressed_;
    timed_out_ = turns_.has_stalled();
    const bool is_still = stuck_scans_ >= kScansToBeStuck || timed_out_ || quiet > kQuietAfterFault;
    if (is_still && nccl_.carry_out_aborts()) return false;
    return stuck_scans_ >= kScansToBeStuck || timed_out_ ||
           (quiet > kQuietAfterFault &&
            (!failures_.empty() || !lacks_.empty() || world_.is_doomed() || nccl_.are_all_stuck()));
  }

  // A function that the stand-ins lack altogether stops the program in its loader.
  void note_failures() {
    for (const auto& [rank, status] : failures_) {
      const std::string last = server_.last_error_line(label_of(rank));
      const std::size_t symbol = last.find("undefined symbol: ");
      if (symbol != std::string::npos && (last.find("cuda", symbol) != std::string::npos ||
                                          last.find("nccl", symbol) != std::string::npos)) {
        lacks_.try_emplace(rank, "the program needs what is not modelled: " + last.substr(symbol));
        continue;
      }
      world_.blame(rank,
                   {.what = scenario::describe_exit(status) + (last.empty() ? "" : ": " + last)});
    }
  }

  void diagnose(Outcome& outcome) {
    if (time_up_) {
      if (!world_.is_doomed()) note_failures();
      if (!world_.is_doomed()) {
        outcome = process::undecided(*time_up_);
        return;
      }
    }
    // A fault that was found in the calls comes before the failure that the program made of it.
    if (!time_up_ && lacks_.empty() && (failures_.empty() || WIFEXITED(failures_.begin()->second)))
      nccl_.blame_open_groups();
    const bool doomed = world_.is_doomed();
    if (!doomed) note_failures();
    if (!doomed && !lacks_.empty()) {
      outcome = process::undecided(lacks_.begin()->second);
      return;
    }
    if (timed_out_ && !world_.is_doomed() && !nccl_.are_all_stuck()) blame_stall(false);
    nccl_.diagnose(outcome);
    scenario::settle_verdict(outcome, plan_.strict, plan_.allowances);
    if (outcome.verdict == Verdict::clean && !running_.empty()) {
      blame_stall(true);
      world_.diagnose(outcome = {});
      outcome.verdict = Verdict::finding;
    }
    for (Finding& finding : outcome.findings) {
      if (!plan_.process_per_rank && finding.kind == FindingKind::rank_error) {
        finding.message.replace(0, std::string_view("rank 0").size(), "the program");
        finding.sides.clear();
        finding.notes.clear();
      }
    }
    const auto is_exit = [&](const auto& fault) {
      return failures_.contains(fault.first) && WIFEXITED(failures_.at(fault.first));
    };
    const auto& faults = world_.state().faults;
    if (nccl_.were_used() || doomed || !std::all_of(faults.begin(), faults.end(), is_exit)) return;
    outcome = process::undecided(
        fmt::format("the program made no communicator, so nothing was checked; {}",
                    faults.empty() ? "if it does call NCCL, link that dynamically"
                                   : outcome.findings.front().message));
  }

  // Unless `everyone`, only the ranks that could still make a call.
  void blame_stall(bool everyone) {
    const std::string what =
        timed_out_ ? fmt::format("made no call for {} s\nIf it is only slow, raise --timeout.",
                                 plan_.timeout_s)
                   : "has threads that wait for one another outside NCCL";
    for (Rank rank = 0; rank < plan_.ranks; ++rank) {
      if (everyone || !(nccl_.is_waiting(rank) || nccl_.is_abandoned(rank)))
        world_.blame(rank, {FindingKind::stalled, what});
    }
  }

  Outcome conclude() {
    Outcome outcome;
    server_.flush_output();
    diagnose(outcome);
    report::add_sources(outcome);
    outcome.scenario = plan_.words.front();
    outcome.seed = plan_.seed;
    outcome.ranks = plan_.ranks;
    outcome.calls = world_.calls();
    outcome.trace_hash = nccl_.trace_hash();
    if (turns_.went_outside()) outcome.notices.emplace_back(process::kOutsideNotice);
    if (world_.aborted_calls() != 0) {
      outcome.notices.push_back(fmt::format("the program aborted {} that could not finish",
                                            model::count_of(world_.aborted_calls(), "call")));
    }
    if (!outcome.findings.empty() && !symbols_.shortfall().empty())
      outcome.notices.push_back(symbols_.shortfall());
    if (plan_.check_interrupt) plan_.check_interrupt();  // which may be what ended the program
    return outcome;
  }

  const Plan& plan_;
  process::Server server_;
  Guardian guardian_;  // after the server, so that the processes go before their connections do
  Symbols symbols_;
  model::World world_;
  Machine machine_;
  Communicators nccl_;
  process::Turns turns_;

  int port_ = plan_.process_per_rank ? process::free_port() : 0;
  std::map<pid_t, Rank> running_;
  std::map<Rank, int> failures_;  // statuses
  std::map<Rank, std::string> lacks_;
  std::uint64_t progress_ = 0;
  Clock::time_point progressed_ = Clock::now();
  Clock::time_point scanned_ = Clock::now();
  int stuck_scans_ = 0;
  bool timed_out_ = false;
  std::optional<std::string> time_up_;
};

}  // namespace

Outcome run_program(const Plan& plan) {
  scenario::check_process_ranks(plan.ranks);
  if (const auto obstacle = obstacle_in(locate_program(plan.words.front())))
    return process::undecided(*obstacle);
  return ProgramRun(plan).run();
}

}  // namespace ranksim::program
