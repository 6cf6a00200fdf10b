#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ranksim/outcome.hpp"
#include "sim/watch/observations.hpp"

namespace ranksim::compare {

// Judges the one rank's training steps, as they come, against those of the many.
class Gradients {
 public:
  void add(const watch::ComparedStep& step);

  // The first step that differs, and cannot rightly do so.
  [[nodiscard]] std::optional<Finding> finding(int ranks) const;

  // The first step that may rightly differ and does, and why, in words that follow "because".
  struct Excuse {
    std::uint64_t step;
    std::string reason;
  };
  [[nodiscard]] const std::optional<Excuse>& excuse() const { return excuse_; }

  [[nodiscard]] std::uint64_t steps() const { return steps_; }
  [[nodiscard]] std::uint64_t compared() const { return compared_; }
  [[nodiscard]] const detail::GradientErrors& errors() const { return errors_; }

  // By which all gradients differ; 1 if they do not.
  [[nodiscard]] double factor() const { return scaled_ ? scaled_->factor : 1; }

 private:
  struct Mismatch {
    std::uint64_t number;
    watch::ComparedStep step;
    std::vector<double> errors;  // by gap
    double threshold;
    double factor = 1;
  };

  [[nodiscard]] std::vector<double> errors_of(const watch::ComparedStep& step, double factor) const;
  void check_parameters(const watch::ComparedStep& step);
  void keep_for_picture(const watch::ComparedStep& step, const std::vector<double>& errors);
  [[nodiscard]] static Finding describe(const Mismatch& mismatch, int ranks);

  std::uint64_t steps_ = 0;
  std::uint64_t compared_ = 0;
  std::uint64_t differing_ = 0;
  double largest_norm_ = 0;
  std::optional<Mismatch> faint_;
  std::optional<Mismatch> clear_;
  std::optional<Mismatch> scaled_;
  std::optional<Finding> odd_parameters_;
  std::optional<Excuse> excuse_;
  bool is_apart_ = false;  // for a reason that new parameters do not end
  detail::GradientErrors errors_;
};

}  // namespace ranksim::compare
