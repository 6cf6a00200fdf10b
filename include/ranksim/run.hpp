#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ranksim/outcome.hpp"
#include "ranksim/scenario.hpp"

namespace ranksim {

inline constexpr int kMaxRanks = 1 << 20;

// Set fields by name, in this order: `{.seed = 7, .strict = true}`.
struct RunOptions {
  // For a scenario only. The defaults are those of its example.
  std::optional<int> ranks{};
  std::optional<std::string> shards{};  // as `--shards`: "2+3,,0"
  Parameters parameters{};

  std::uint64_t seed = 0;  // decides the schedule and the ranks' generators
  Rules rules = Rules::nccl;
  bool strict = false;  // warnings count as errors

  // A rank that runs this long without a call has stalled. Nothing can stop it from inside, so
  // the process names it and aborts.
  double timeout_s = 60;

  // Each rank's stack. The default falls from 8 MiB to 256 KiB as the ranks grow in number.
  std::optional<std::size_t> stack_bytes{};

  // Findings to turn into notices, where the run can go on: "KIND", "KIND@FILE" or
  // "KIND@FILE:LINE".
  std::vector<std::string> allow{};
};

// Runs one case of a scenario, and compares the ranks' results with a one-rank run.
// Throws InputError on bad options.
Outcome run(const Scenario& scenario, const RunOptions& options = {});

namespace detail {

using RankBody = std::function<Result(Comm&)>;

Outcome run_body(int ranks, const RankBody& body, const RunOptions& options);

}  // namespace detail

// Runs `body(Comm&)` on each of `ranks` ranks. What they return is kept, and not compared.
template <class Body>
Outcome run(int ranks, Body body, const RunOptions& options = {}) {
  return detail::run_body(
      ranks, [&body](Comm& comm) { return detail::invoke_for_result(body, comm); }, options);
}

}  // namespace ranksim
