#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sim/watch/observations.hpp"

namespace ranksim::watch {

// Judges how the ranks that average their gradients share out the samples that they train on.
class Sampling {
 public:
  void add(Rank rank, const Pass& pass);
  void add(const Averaging& averaging);

  // Adds a warning or a notice for each loader that calls for one.
  void conclude(std::vector<Finding>& findings, std::vector<std::string>& notices) const;

 private:
  std::vector<std::set<Rank>> teams_;  // ranks that average together, directly or through others
  std::map<std::string, std::map<Rank, std::vector<Pass>>> passes_;  // that train, by origin
};

}  // namespace ranksim::watch
