#include "sim/os/child.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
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
  std::array<int, 2> ends{};
  check_call(pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe");
  Descriptor reading(ends[0]);
  const Descriptor writing(ends[1]);
  pid_ = fork();
  check_call(pid_ >= 0, "cannot start a process");
  if (pid_ == 0) die_with(parent);
  // Clear of the standard streams, which may have been closed, and which the child may replace.
  pipe_ = pid_ == 0 ? Descriptor(fcntl(writing.get(), F_DUPFD_CLOEXEC, 3)) : std::move(reading);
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
  std::exit(write_all(pipe_.get(), answer) ? 0 : 1);
}

bool Child::listen(int most_ms) {
  std::array<char, 4096> block;
  for (pollfd ready{pipe_.get(), POLLIN, 0}; ready.fd >= 0 && poll(&ready, 1, most_ms) > 0;) {
    const ssize_t size = read(ready.fd, block.data(), block.size());
    if (size > 0) answer_.append(block.data(), static_cast<std::size_t>(size));
    if (size == 0) ready.fd = (pipe_ = {}).get();
  }
  return pipe_.get() >= 0;
}

std::optional<int> Child::status() {
  if (status_) return status_;
  int status = 0;
  const pid_t reaped = waitpid(pid_, &status, WNOHANG);
  check_call(reaped >= 0, "cannot wait for a process");
  if (reaped > 0) status_ = status;
  listen(0);
  return status_;
}

// The pipe closes as the child ends, unless a process that it forked still holds it.
std::optional<int> Child::wait(std::optional<double> most_s) {
  constexpr int kLookEveryMs = 5;
  const Stopwatch waited;
  for (Backoff backoff; !status() && !(most_s && waited.seconds() >= *most_s);) {
    if (!listen(kLookEveryMs)) backoff.pause();
  }
  return status_;
}

std::optional<std::string> Child::answer() {
  wait();
  if (answer_.empty()) return {};
  if (answer_[0] == kBadInput) throw InputError(answer_.substr(1));
  if (answer_[0] == kFailed) throw std::runtime_error(answer_.substr(1));
  return answer_.substr(1);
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
