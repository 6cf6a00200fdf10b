#include "sim/hosts/fiber/watched_child.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <functional>
#include <stdexcept>
#include <variant>

#include "sim/api/outcome_fields.hpp"
#include "sim/hosts/fiber/crash_watch.hpp"
#include "sim/judge/verdict.hpp"

namespace ranksim::fiber {

WatchedChild::WatchedChild() {
  if (process_.pid() == 0) CrashWatch::report_to(*whereabouts_);
}

WatchedChild::WatchedChild(const std::function<std::string()>& work)
    : process_([&] {
        CrashWatch::report_to(*whereabouts_);
        return work();
      }) {}

std::optional<Crash> WatchedChild::crash() {
  const int status = process_.wait().value();
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  const Whereabouts& last = *whereabouts_;
  if (last.crash.cause != Crash::Cause::none) return last.crash;
  if (signal == SIGPIPE || signal == SIGINT || signal == SIGTERM || signal == SIGHUP) {
    raise(signal);              // a reader that has gone, or an interrupt, is no fault of any rank
  } else if (last.rank >= 0) {  // no handler ran: it was SIGKILL, _exit or a sanitizer
    return last.crash_by(signal != 0 ? Crash::Cause::signal : Crash::Cause::exit, signal);
  }
  return {};
}

std::string WatchedChild::answer() {
  if (std::optional<std::string> bytes = process_.answer()) return std::move(*bytes);
  throw std::runtime_error(fmt::format("the simulator {} while no rank was running",
                                       os::describe_exit(process_.wait().value())));
}

void WatchedChild::doubt_if_it_failed(Outcome& outcome) {
  if (const int status = process_.wait().value(); status != 0)
    judge::leave_undecided(outcome,
                           "after the run, the ranks' process " + os::describe_exit(status));
}

std::variant<Outcome, Crash> run_apart(const std::function<Outcome()>& work,
                                       std::optional<double> time_s) {
  WatchedChild child([&] { return os::wire::pack(work()); });
  if (!child.process().wait(time_s))
    return judge::undecided(judge::describe_time_up(time_s.value()));
  if (const std::optional<Crash> crash = child.crash()) return *crash;
  auto outcome = os::wire::unpack<Outcome>(child.answer());
  child.doubt_if_it_failed(outcome);
  return outcome;
}

}  // namespace ranksim::fiber
