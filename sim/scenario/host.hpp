#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ranksim/run.hpp"
#include "sim/model/hash.hpp"
#include "sim/model/jitter.hpp"

namespace ranksim::scenario {

// How cases are run, as opposed to what is in them.
struct Settings {
  Rules rules = Rules::nccl;
  bool strict = false;
  double timeout_s = 60;
  std::optional<std::size_t> stack_bytes{};
  bool unwinds = true;  // stuck ranks, at the end of a run; otherwise they are abandoned
};

// Throws InputError for values out of range.
[[nodiscard]] Settings checked(const Settings& settings);

// From RunOptions or CheckOptions.
template <class Options>
[[nodiscard]] Settings settings_of(const Options& options) {
  return checked({options.rules, options.strict, options.timeout_s, options.stack_bytes});
}

struct Plan {
  int ranks = 1;
  std::uint64_t schedule_seed = 0;
  std::uint64_t rng_seed = 0;
  std::uint64_t sum_order = 0;
  std::optional<model::Jitter> jitter{};
};

// One run of a body on every rank, with no comparison made.
struct Trial {
  Outcome outcome;
  std::vector<Site> last_calls;  // by rank; line 0 if it made none
  double coarsest_epsilon = 0;   // of the float dtypes that were reduced
  bool used_rng = false;
  bool failed_assertion = false;  // of a test, which excuses no case
};

using Host = Trial (*)(const Plan&, const Settings&, const detail::RankBody&);

void add_to_trace(model::Hash& trace, const Result& result);

// Sets the verdict from the findings. Under `strict`, warnings become errors.
void settle_verdict(Outcome& outcome, bool strict);

}  // namespace ranksim::scenario
