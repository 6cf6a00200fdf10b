#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/os/descriptor.hpp"

namespace ranksim::os {

// A forked process. It dies with its parent, or when this object does.
class Child {
 public:
  // Returns in both processes, and the child simply goes on.
  Child();

  // The child does the work and exits. What that returns or throws is its `answer`.
  explicit Child(const std::function<std::string()>& work);

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // 0 in the child itself.
  [[nodiscard]] pid_t pid() const { return pid_; }

  // As waitpid gives it, once the child has ended.
  [[nodiscard]] std::optional<int> status();

  // The same, after waiting for that. Nothing only if the time runs out.
  std::optional<int> wait(std::optional<double> most_s = {});

  // Waits, and rethrows what the work threw. Nothing if the child ended before its work did.
  [[nodiscard]] std::optional<std::string> answer();

 private:
  [[noreturn]] void do_work(const std::function<std::string()>& work);

  // Takes in what comes of the answer, until it pauses for so long. False once it is complete.
  bool listen(int most_ms);

  Descriptor pipe_;
  std::string answer_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

// For a process that was just forked. Exits if the parent is gone already.
void die_with(pid_t parent);

// A crash then leaves no core file, and loses nothing that was printed.
void expect_crashes();

// Sends this process's standard output and error nowhere.
void drop_output();

// "exited with status 3", "was killed by signal 6 (Aborted)", for a status from waitpid.
[[nodiscard]] std::string describe_exit(int status);

// A process and all that descend from it.
[[nodiscard]] std::vector<pid_t> family_of(pid_t process);

// While it lives, orphans come to this process. When it goes, so does every descendant.
class Descendants {
 public:
  Descendants();
  Descendants(const Descendants&) = delete;
  Descendants& operator=(const Descendants&) = delete;
  ~Descendants();

  // Kills and reaps all but these children and what still descends from them.
  static void end(const std::vector<pid_t>& spared = {});
};

}  // namespace ranksim::os
