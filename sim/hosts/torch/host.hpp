#pragma once

#include <string>
#include <vector>

#include "ranksim/outcome.hpp"
#include "sim/compare/transcript.hpp"
#include "sim/hosts/server/server.hpp"
#include "sim/model/allowances.hpp"
#include "sim/model/checks/crossed_order.hpp"
#include "sim/model/numeric/rounding.hpp"

namespace ranksim::torch {

using namespace server;

struct Plan {
  int ranks = 0;  // 0 for as many as a program that starts its own ranks asks for
  std::uint64_t seed = 0;
  std::uint64_t sum_order = 0;
  model::Rounding rounding{};  // of the reductions; the ranks see to their own arithmetic
  bool strict = false;
  double timeout_s = 60;
  std::vector<model::Allowance> allowances{};
  std::vector<std::string> jobs{};  // by rank; a rank that has one owes a result
  bool keeps_contributions = false;
  bool keeps_transcript = false;
  std::optional<model::Script> script{};

  // The ranks are a test's. That judges how they end, and may leave them idle for any time.
  bool is_of_test = false;
};

struct Trial {
  Outcome outcome;                   // with no ranks if the program ended without starting any
  std::vector<std::string> results;  // by rank
  std::vector<Stack> last_calls;     // by rank
  double coarsest_epsilon = 0;       // of the float dtypes that were reduced
  bool collected_on_rank_zero = false;
  std::vector<std::vector<model::Contribution>> contributions{};  // by rank, if the plan asks
  compare::Transcript transcript{};                               // the same
  std::string file_left_behind{};                                 // one that a rank has written
};

// One run of the processes that join the server, each a rank. Those that are stuck at its end are
// left paused.
[[nodiscard]] Trial run_processes(Server& server, const Plan& plan);

}  // namespace ranksim::torch
