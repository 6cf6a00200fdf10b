#include "sim/program/children.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <system_error>

#include "sim/process/threads.hpp"
#include "sim/process/torchrun.hpp"

namespace ranksim::program {
namespace {

std::vector<pid_t> children_of(pid_t process) {
  std::vector<pid_t> children;
  for (const pid_t thread : process::threads_of(process)) {
    std::ifstream file(fmt::format("/proc/{}/task/{}/children", process, thread));
    for (pid_t child = 0; file >> child;) children.push_back(child);
  }
  return children;
}

}  // namespace

pid_t start_child(const std::vector<std::string>& words,
                  const std::map<std::string, std::string>& variables, std::array<int, 3> streams) {
  std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, how the child ended would be lost
  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child != 0) return child;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int stream = 0; stream < 3; ++stream)
    dup2(streams.at(static_cast<std::size_t>(stream)), stream);
  for (const std::string& name : process::outer_launcher_variables()) unsetenv(name.c_str());
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  if (getppid() == parent) execvp(arguments[0], arguments.data());
  fmt::print(stderr, "cannot run {}: {}\n", words[0], std::strerror(errno));
  _exit(127);
}

process::Descriptor open_null() {
  return process::Descriptor::checked(open("/dev/null", O_RDWR | O_CLOEXEC),
                                      "cannot open /dev/null");
}

std::vector<pid_t> family_of(pid_t process) {
  std::vector<pid_t> family{process};
  for (std::size_t i = 0; i < family.size(); ++i) {
    for (const pid_t child : children_of(family[i])) family.push_back(child);
  }
  return family;
}

Guardian::Guardian() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

Guardian::~Guardian() {
  for (std::vector<pid_t> children; !(children = children_of(getpid())).empty();) {
    for (const pid_t child : children) kill(child, SIGKILL);
    for (const pid_t child : children) waitpid(child, nullptr, 0);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

}  // namespace ranksim::program
