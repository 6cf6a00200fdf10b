#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

#include "sim/options/flags.hpp"
#include "sim/report/validation.hpp"

namespace ranksim::report {

enum ExitCode : int { kClean = 0, kFinding = 1, kBadInput = 2, kUndecided = 3 };

[[nodiscard]] ExitCode exit_code_of(Verdict verdict);

// Writes the report files that were asked for.
void write_files(const Outcome& outcome, const options::Options& asked);

// Also prints the report, and returns the exit code.
int publish(const Outcome& outcome, const options::Options& asked);
int publish(const ValidationReport& report, const options::Options& asked);

// The reports that an earlier command left where this one is to write its own.
class OlderReports {
 public:
  // Throws InputError if the new ones would replace an input, a saved case or one another. `inputs`
  // may hold words that name no file.
  OlderReports(const options::Options& asked, const std::vector<std::string>& inputs);

  // For a command that is cancelled, so that nobody takes them for its verdict. Safe in a signal
  // handler.
  void remove() const;

  [[nodiscard]] bool empty() const { return files_.empty(); }

 private:
  std::vector<std::pair<std::string, ino_t>> files_;
};

}  // namespace ranksim::report
