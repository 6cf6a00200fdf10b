#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ranksim/scenario.hpp"
#include "sim/scenario/host.hpp"

namespace ranksim::scenario {

inline constexpr const char* kReferenceNote =
    "This was the one-rank run, with all the data, that results are compared with.";

// The runs of one case that a judgement may ask for, in whatever language and on whatever host.
class Trials {
 public:
  virtual ~Trials() = default;

  virtual Trial run_ranks(std::uint64_t rng_seed) = 0;

  // One rank with every batch. `order` counts them in rank order, and is empty for that order.
  virtual Trial run_reference(std::span<const std::size_t> order, const Plan& plan) = 0;

  // Each rank's batch sizes.
  [[nodiscard]] virtual std::vector<std::vector<std::size_t>> layout() const = 0;

  // Where to show a rank's result: at its last call, or else where its code begins.
  [[nodiscard]] virtual std::vector<Frame> last_place(const Trial& trial,
                                                      std::size_t rank) const = 0;

  [[nodiscard]] virtual std::string text_of(Scalar value) const { return to_string(value); }
};

struct Standard {
  ResultOn result_on = ResultOn::all;
  std::optional<detail::Tolerance> tolerance{};
  std::uint64_t seed = 0;
  bool strict = false;

  // How far past the range of the jittered references a result may lie, in widths of that range.
  double jitter_margin = 0;

  // The largest finite magnitude in the data. Below 1, the default tolerance shrinks with it.
  double largest_float = 0;

  // For advice, in the user's language.
  const char* how_to_skip_comparison = "";
  const char* how_to_set_tolerance = "";
  const char* how_to_compare_root = "";
};

// Runs a case, and judges it against the reference: one rank that is given each row once.
//
// A case whose reference raises is outside what the code accepts, and comes back `undecided`.
// A result that differs from the reference is no finding where another order of the batches,
// rounding, or other generator seeds would explain the difference.
[[nodiscard]] Outcome judge(Trials& trials, const Standard& standard);

// The same judgement of results that came from elsewhere. Nothing if they are right, or if the
// reference fails.
[[nodiscard]] std::optional<Finding> judge(Trials& trials, const Standard& standard,
                                           std::vector<Result> results);

}  // namespace ranksim::scenario
