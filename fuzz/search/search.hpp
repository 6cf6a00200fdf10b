#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/search/progress.hpp"
#include "fuzz/search/target.hpp"
#include "sim/options/flags.hpp"

namespace ranksim::fuzz {

// The one search: saved cases first, then fresh ones until one fails or the budget is spent. A
// failure is shrunk, confirmed and saved.
class Search {
 public:
  Search(Target& target, const options::Options& options, int progress_descriptor)
      : target_(target), options_(options), progress_(progress_descriptor) {}

  Outcome run();

  // If the case does not fail again, the finding is `nondeterminism`, or there is none if the
  // target excuses that.
  std::optional<Outcome> conclude(const FailingCase& failing);

 private:
  // search.cpp
  std::optional<Outcome> try_saved_cases();
  Job sweep(const Stage& stage);
  void work(std::uint64_t cases, Sweep& sweep, Job& job,
            const std::function<bool(std::uint64_t)>& may_begin);
  AnyCase draw(Tape& tape, std::uint64_t n) {
    return target_.draw(tape, n * options_.parts + options_.part, {});
  }
  Outcome run_one(const AnyCase& input, Purpose purpose);

  // conclude.cpp
  std::optional<Outcome> shrink_and_confirm(const FailingCase& first);
  void shrink_into(std::deque<FailingCase>& candidates, std::uint64_t fresh_runs);
  [[nodiscard]] bool repeats(const Failure& failure, const Outcome& again) const;
  bool shows_with(Layouts layouts, const FailingCase& failing, std::uint64_t cases);

  Target& target_;
  const options::Options& options_;
  Progress progress_;
  os::Stopwatch elapsed_;
  Outcome failed_;  // of the case that is being looked into, if that failed in this process
  std::uint64_t saved_tried_ = 0;
  std::vector<std::string> notices_;
};

}  // namespace ranksim::fuzz
