#pragma once

#include <set>
#include <span>
#include <string>
#include <tuple>

#include "sim/compare/transcript.hpp"

namespace ranksim::compare {

// Which of a run's numbers depend on what other ranks sent. It is found by experiment: they move
// when the results of calls are changed, and stay when only the clock and the memory in use are.
class Dependence {
 public:
  Dependence(const Transcript& run, const Transcript& reclocked,
             std::span<const Transcript* const> perturbed);

  // For the run's own printers and numbers.
  [[nodiscard]] bool depends(const Number& number) const { return dependent_.contains(&number); }

  // Whether some number with this label does, or came or went when the results were changed.
  [[nodiscard]] bool depends(const Path& path, const std::string& label) const {
    return labels_.contains({path, label});
  }

  // It differs from run to run, as a timing does.
  [[nodiscard]] bool is_noise(const Number& number) const { return noisy_.contains(&number); }

  // Whether the experiments came as far as it, so that it is known to be local if it is no noise.
  [[nodiscard]] bool was_tried(const Number& number) const { return tried_.contains(&number); }

 private:
  void find_noise(const Path& path, const Printer& printer, const Printer* again);
  void find_moves(const Transcript& run, const Transcript& perturbed);
  void find_moves(const Path& path, const Line* line, const Line* changed);

  std::set<const Number*> noisy_;
  std::set<std::pair<Path, std::string>> noisy_labels_;  // that come and go
  std::set<Path> noisy_paths_;                           // whose lines do
  std::set<const Number*> tried_;
  std::set<const Number*> dependent_;
  std::set<std::pair<Path, std::string>> labels_;
};

// Whether a run with changed results still trained as the run itself did.
[[nodiscard]] bool trains_alike(const Transcript& run, const Transcript& perturbed);

}  // namespace ranksim::compare
