#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ranksim/run.hpp"
#include "sim/model/allowances.hpp"
#include "sim/model/hash.hpp"
#include "sim/model/rounding.hpp"

namespace ranksim::scenario {

// How cases are run, as opposed to what is in them.
struct Settings {
  Rules rules = Rules::nccl;
  bool strict = false;
  double timeout_s = 60;
  std::optional<std::size_t> stack_bytes{};
  std::vector<model::Allowance> allowances{};
  bool unwinds = true;  // stuck ranks, at the end of a run; otherwise they are abandoned
};

// Throws InputError for values out of range.
[[nodiscard]] Settings checked(const Settings& settings);

// From KIND[@FILE[:LINE]]. Throws InputError.
[[nodiscard]] std::vector<model::Allowance> parse_allowances(std::span<const std::string> texts);

// From RunOptions or CheckOptions.
template <class Options>
[[nodiscard]] Settings settings_of(const Options& options) {
  return checked({options.rules, options.strict, options.timeout_s, options.stack_bytes,
                  parse_allowances(options.allow)});
}

struct Plan {
  int ranks = 1;
  std::uint64_t schedule_seed = 0;
  std::uint64_t rng_seed = 0;
  std::uint64_t sum_order = 0;
  model::Rounding rounding{};
};

// One run of a body on every rank, with no comparison made.
struct Trial {
  Outcome outcome;
  std::vector<Site> last_calls;  // by rank; line 0 if it made none
  double coarsest_epsilon = 0;   // of the float dtypes that were seen to round
  bool collected_on_rank_zero = false;
  bool used_rng = false;
  bool failed_assertion = false;  // of a test, which excuses no case
};

using Host = Trial (*)(const Plan&, const Settings&, const detail::RankBody&);

void add_to_trace(model::Hash& trace, const Result& result);

// Sets the verdict from the findings. Under `strict`, warnings become errors. An allowed finding
// that is still among them has stopped the run, and stays.
void settle_verdict(Outcome& outcome, bool strict, std::span<const model::Allowance> allowances);

[[nodiscard]] bool has_error(const Outcome& outcome);

}  // namespace ranksim::scenario
