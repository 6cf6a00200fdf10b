#pragma once

#include <map>
#include <string>

#include "ranksim/outcome.hpp"
#include "sim/watch/file_races.hpp"
#include "sim/watch/replica_drift.hpp"
#include "sim/watch/sampling.hpp"

namespace ranksim::watch {

// The checks of every run that rest on observations.
class Watcher {
 public:
  explicit Watcher(const model::State& state) : clocks_(state) {}

  void add(Rank rank, Observation observation);
  [[nodiscard]] RankClocks& clocks() { return clocks_; }
  [[nodiscard]] const FileRaces& files() const { return files_; }

  // Its findings on a run whose calls gave this outcome, which gains its notices.
  [[nodiscard]] std::vector<Finding> conclude(Outcome& outcome) const;

 private:
  void add_aliasing(Rank rank, AliasedOutputs aliased);

  RankClocks clocks_;
  FileRaces files_{clocks_};
  ReplicaDrift replicas_;
  Sampling sampling_;
  std::map<std::string, Finding> aliasings_;  // by line
};

}  // namespace ranksim::watch
