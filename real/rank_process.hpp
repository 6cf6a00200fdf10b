#pragma once

#include <cstdio>
#include <functional>

#include "real/record.hpp"
#include "sim/os/child.hpp"
#include "sim/os/shared.hpp"

namespace ranksim::real {

// A forked rank as its parent sees it. Destroying it kills the process.
class RankProcess {
 public:
  // `life` runs in the child, and does not return. With `quiet` its standard error is kept back.
  RankProcess(int rank, bool quiet, const std::function<void(Log&)>& life);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] Log& log() const { return *log_; }
  [[nodiscard]] bool has_ended() const { return child_.status().has_value(); }
  [[nodiscard]] bool has_returned() const { return log_->stage() == Record::Stage::returned; }

  // Its log, and how it died if the log does not say.
  [[nodiscard]] Record record() const;

 private:
  int rank_;
  os::Shared<Log> log_;
  os::MemoryFile errors_;
  mutable os::Child child_;
};

}  // namespace ranksim::real
