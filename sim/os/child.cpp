#include "sim/os/child.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <functional>
#include <span>
#include <stdexcept>

#include "ranksim/error.hpp"
#include "sim/os/stopwatch.hpp"
#include "sim/os/threads.hpp"

namespace ranksim::os {
namespace {

// The first byte of an answer.
constexpr char kReturned = 'r';
constexpr char kBadInput = 'i';
constexpr char kFailed = 'f';

std::vector<pid_t> children_of(pid_t process) {
  std::vector<pid_t> children;
  for (const pid_t thread : threads_of(process)) {
    std::ifstream file(fmt::format("/proc/{}/task/{}/children", process, thread));
    for (pid_t child = 0; file >> child;) children.push_back(child);
  }
  return children;
}

void kill_all(std::span<const pid_t> children) {
  for (const pid_t child : children) kill(child, SIGKILL);
  for (const pid_t child : children) {
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  }
}

}  // namespace

Child::Child() {
  const pid_t parent = getpid();
  std::fflush(nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // a launcher that ignored it would leave nothing to wait for
  pid_ = fork();
  check_call(pid_ >= 0, "cannot start a process");
  if (pid_ == 0) die_with(parent);
}

Child::Child(const std::function<std::string()>& work) : Child() {
  if (pid_ == 0) do_work(work);
}

Child::~Child() {
  if (!status_ && pid_ != 0) kill_all({&pid_, 1});
}

void Child::do_work(const std::function<std::string()>& work) {
  std::string answer(1, kFailed);
  try {
    answer = kReturned + work();
  } catch (const InputError& error) {
    answer = kBadInput + std::string(error.what());
  } catch (const std::exception& error) {
    answer += error.what();
  } catch (...) {
    answer += "an unknown exception";
  }
  // Not _exit: coverage and leak checks run at exit.
  std::exit(write_all(answer_.fd(), answer) ? 0 : 1);
}

void Child::reap(int options) {
  for (int status = 0; !status_;) {
    const pid_t reaped = waitpid(pid_, &status, options);
    if (reaped == 0) return;
    if (reaped > 0) status_ = status;
    check_call(reaped > 0 || errno == EINTR, "cannot wait for a process");
  }
}

std::optional<int> Child::status() {
  reap(WNOHANG);
  return status_;
}

std::optional<int> Child::wait(std::optional<double> most_s) {
  if (!most_s) reap(0);
  const Stopwatch waited;
  for (Backoff backoff; !status() && waited.seconds() < most_s;) backoff.pause();
  return status_;
}

std::optional<std::string> Child::answer() {
  reap(0);
  const std::string answer = answer_.content();
  if (answer.empty()) return {};
  if (answer[0] == kBadInput) throw InputError(answer.substr(1));
  if (answer[0] == kFailed) throw std::runtime_error(answer.substr(1));
  return answer.substr(1);
}

void die_with(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
}

void expect_crashes() {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  setvbuf(stdout, nullptr, _IOLBF, 0);
}

void drop_output() {
  const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  dup2(nowhere.get(), STDOUT_FILENO);
  dup2(nowhere.get(), STDERR_FILENO);
}

std::string describe_exit(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  return fmt::format("was killed by signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? ", as the kernel does when memory runs out" : "");
}

std::vector<pid_t> family_of(pid_t process) {
  std::vector<pid_t> family{process};
  for (std::size_t i = 0; i < family.size(); ++i) {
    for (const pid_t child : children_of(family[i])) family.push_back(child);
  }
  return family;
}

Descendants::Descendants() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

Descendants::~Descendants() {
  end();
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

// Orphans come to this process, so killing its children in turn reaches every one.
void Descendants::end(const std::vector<pid_t>& spared) {
  while (true) {
    std::vector<pid_t> children = children_of(getpid());
    for (const pid_t each : spared) std::erase(children, each);
    if (children.empty()) return;
    kill_all(children);
  }
}

}  // namespace ranksim::os
