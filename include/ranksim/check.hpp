#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "ranksim/outcome.hpp"
#include "ranksim/scenario.hpp"

namespace ranksim {

// `4`, or `{2, 8}` with both ends included.
struct RankRange {
  constexpr RankRange(int exactly) : fewest(exactly), most(exactly) {}
  constexpr RankRange(int from, int to) : fewest(from), most(to) {}

  int fewest;
  int most;
};

// Set fields by name, in this order: `{.ranks = {2, 4}, .cases = 1000}`.
struct CheckOptions {
  RankRange ranks{1, 8};

  // The search ends at whichever comes first. With neither, it tries 10,000 cases.
  std::optional<std::uint64_t> cases{};
  std::optional<double> time_s{};

  Parameters parameters{};  // these are held fixed
  std::uint64_t seed = 0;

  // As in RunOptions.
  Rules rules = Rules::nccl;
  bool strict = false;
  double timeout_s = 60;
  std::optional<std::size_t> stack_bytes{};

  // Where failing cases are saved, and those to try first are found. Empty for neither.
  std::string out = ".ranksim";
};

// Searches for a case on which the scenario fails, shrinks it and saves it. Throws InputError on
// bad options.
Outcome check(const Scenario& scenario, const CheckOptions& options = {});

// Runs a saved case on this scenario, under the rules that it was saved with. Throws InputError
// if the file is broken or does not fit the scenario.
Outcome replay(const Scenario& scenario, const std::string& case_file);

}  // namespace ranksim
