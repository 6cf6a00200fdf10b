#include "sim/fiber/supervisor.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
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
#include <vector>

#include "ranksim/error.hpp"
#include "sim/fiber/sentry.hpp"

namespace ranksim::fiber {

Child::Child() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "pipe");
  const pid_t parent = getpid();
  std::fflush(nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // a launcher that ignored it would leave nothing to wait for
  Sentry::rest();
  pid_ = fork();
  const int fork_error = errno;
  closes_ = ends[pid_ == 0 ? 1 : 0];
  close(ends[pid_ == 0 ? 0 : 1]);
  if (pid_ < 0) {
    close(closes_);
    throw std::system_error(fork_error, std::generic_category(), "fork");
  }
  if (pid_ != 0) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  setvbuf(stdout, nullptr, _IOLBF, 0);  // what a rank printed must survive its crash
  Sentry::report_to(state_->beacon);
}

Child::~Child() {
  close(closes_);
  if (status_ || pid_ == 0) return;
  kill(pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
}

std::unique_ptr<Child> Child::start(const std::function<int()>& work) {
  std::unique_ptr<Child> child(new Child());
  if (child->pid_ == 0) child->do_work(work);
  return child;
}

std::unique_ptr<Child> Child::split() {
  std::unique_ptr<Child> child(new Child());
  if (child->pid_ != 0) return child;
  static const std::unique_ptr<Child> self = std::move(child);  // its beacon is in use to the end
  return nullptr;
}

void Child::do_work(const std::function<int()>& work) {
  int exit_code = 0;
  try {
    exit_code = work();
    state_->work = Work::returned;
  } catch (const std::exception& error) {
    std::string_view(error.what()).copy(state_->error.data(), state_->error.size() - 1);
    state_->work =
        dynamic_cast<const InputError*>(&error) != nullptr ? Work::bad_input : Work::failed;
  } catch (...) {
    state_->work = Work::failed;
  }
  std::exit(exit_code);  // not _exit: coverage and leak checks run at exit
}

void Child::reap(int options) {
  for (int status = 0; !status_;) {
    const pid_t reaped = waitpid(pid_, &status, options);
    if (reaped == 0) return;
    if (reaped > 0) status_ = status;
    if (reaped < 0 && errno != EINTR)
      throw std::system_error(errno, std::generic_category(), "waitpid");
  }
}

std::optional<int> Child::status() {
  reap(WNOHANG);
  return status_;
}

ChildEnd Child::wait_for_exit() {
  reap(0);
  const int status = status_.value();
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  ChildEnd end{signal != 0 ? 128 + signal : WEXITSTATUS(status), {}};
  const Beacon& beacon = state_->beacon;
  if (beacon.crash.cause != Crash::Cause::none) {
    end.crash = beacon.crash;
  } else if (signal == SIGPIPE || signal == SIGINT || signal == SIGTERM || signal == SIGHUP) {
    raise(signal);  // a reader that has gone, or an interrupt, is no fault of any rank
  } else if (beacon.rank >= 0) {  // no handler ran: it was SIGKILL, _exit or a sanitizer
    end.crash = Crash{.cause = signal != 0 ? Crash::Cause::signal : Crash::Cause::exit,
                      .rank = beacon.rank,
                      .ranks = beacon.ranks,
                      .signal = signal,
                      .unwinding_after = beacon.unwinding_after,
                      .rounds_directed = beacon.rounds_directed,
                      .line = -1};
  }
  return end;
}

ChildEnd Child::wait() {
  const ChildEnd end = wait_for_exit();
  if (state_->work == Work::bad_input) throw InputError(state_->error.data());
  if (state_->work == Work::failed) throw std::runtime_error(state_->error.data());
  if (end.crash || (state_->work == Work::returned && WIFEXITED(status_.value()))) return end;
  throw std::runtime_error(
      fmt::format("the simulator ended with status {} while no rank was running", end.exit_code));
}

void Child::wait_for_any(std::span<const std::unique_ptr<Child>> children,
                         std::chrono::milliseconds most) {
  std::vector<pollfd> pipes;
  for (const auto& child : children) {
    if (child) pipes.push_back({child->closes_, POLLIN, 0});
  }
  poll(pipes.data(), pipes.size(), static_cast<int>(most.count()));
}

std::optional<ChildEnd> run_in_child(const std::function<int()>& work,
                                     std::optional<double> time_s) {
  const auto start = std::chrono::steady_clock::now();
  const std::unique_ptr<Child> child = Child::start(work);
  while (time_s && !child->has_ended()) {
    if (std::chrono::steady_clock::now() - start > std::chrono::duration<double>(*time_s))
      return {};
    Child::wait_for_any({&child, 1}, std::chrono::milliseconds(20));
  }
  return child->wait();
}

void drop_output() {
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (nowhere < 0) return;
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
  close(nowhere);
}

}  // namespace ranksim::fiber
