#include "sim/fiber/supervisor.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "sim/fiber/sentry.hpp"
#include "sim/fiber/shared.hpp"

namespace ranksim::fiber {
namespace {

struct ChildState {
  Beacon beacon;
  std::atomic<bool> returned{false};
};

[[noreturn]] void be_child(const std::function<int()>& work, ChildState& state, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  setvbuf(stdout, nullptr, _IOLBF, 0);  // what a rank printed must survive its crash
  Sentry::report_to(state.beacon);
  const int exit_code = work();
  state.returned = true;
  std::exit(exit_code);  // not _exit: coverage and leak checks run at exit
}

}  // namespace

ChildEnd run_in_child(const std::function<int()>& work) {
  const Shared<ChildState> state;
  const pid_t parent = getpid();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) be_child(work, *state, parent);

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "waitpid");
  }
  if (state->returned && WIFEXITED(status)) return {WEXITSTATUS(status), {}};
  if (state->beacon.crash.cause != Crash::Cause::none) return {0, state->beacon.crash};

  // A reader that has gone, or an interrupt, is no fault of any rank.
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (signal == SIGPIPE || signal == SIGINT || signal == SIGTERM || signal == SIGHUP) raise(signal);
  if (state->beacon.rank < 0) {
    throw std::runtime_error(signal != 0 ? fmt::format("the simulator got signal {}", signal)
                                         : "the simulator ended early");
  }
  // No handler ran: it was SIGKILL, _exit or a sanitizer.
  return {0, Crash{.cause = signal != 0 ? Crash::Cause::signal : Crash::Cause::exit,
                   .rank = state->beacon.rank,
                   .ranks = state->beacon.ranks,
                   .signal = signal,
                   .line = -1}};
}

}  // namespace ranksim::fiber
