#pragma once

// Short views of an Outcome, for tests that compare it with literals.

#include <string>
#include <utility>
#include <vector>

#include "ranksim/gtest.hpp"
#include "sim/model/rank_text.hpp"

namespace ranksim::test {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Body = void (*)(Comm&);
using Ints = std::vector<int>;
using Numbers = std::vector<double>;
using NumbersByRank = std::vector<Numbers>;

inline const RunOptions kGloo{.rules = Rules::gloo};

// A call site that reformatting a test cannot move.
inline Site at(int line) { return {"metric.cpp", "compute", line}; }

// Each finding's kind and the ranks of its sides, with the lines that were given by `at`:
// "dtype_mismatch 0@10 1-2@20; warning numeric_loss 0-2".
inline std::string digest(const Outcome& outcome) {
  std::string text;
  for (const Finding& finding : outcome.findings) {
    if (!text.empty()) text += "; ";
    if (finding.severity == Severity::warning) text += "warning ";
    text += name_of(finding.kind);
    for (const Side& side : finding.sides) {
      text.append(" ").append(model::format_ranks(side.ranks));
      for (const Frame& frame : side.stack) {
        if (frame.file == at(0).file) text.append("@").append(std::to_string(frame.line));
      }
    }
  }
  return text;
}

inline std::string first_message(const Outcome& outcome) {
  return outcome.findings.empty() ? "" : outcome.findings.front().message;
}

inline std::string undecided_for(const Outcome& outcome) {
  return outcome.verdict == Verdict::undecided ? outcome.reason : "";
}

// What the ranks of a clean run returned.
inline NumbersByRank returned(const Outcome& outcome) {
  EXPECT_THAT(outcome, IsClean());
  NumbersByRank all;
  for (const Result& result : outcome.results) {
    Numbers& numbers = all.emplace_back();
    for (const Result::Entry& entry : result.entries()) numbers.push_back(entry.value.as<double>());
  }
  return all;
}

inline Outcome run_body_under_many_seeds(int ranks, const detail::RankBody& body,
                                         RunOptions options) {
  const auto report = [](Outcome outcome) {
    outcome.seed = outcome.trace_hash = 0;
    std::string text = to_text(outcome);
    for (const Result& result : outcome.results) text += to_string(result);
    return text;
  };
  Outcome first = detail::run_body(ranks, body, options);
  for (options.seed = 1; options.seed < 12; ++options.seed) {
    EXPECT_EQ(report(detail::run_body(ranks, body, options)), report(first)) << options.seed;
  }
  return first;
}

// As `run`, and fails the test if the report or the results depend on the schedule.
template <class RankCode>
Outcome run_any_order(int ranks, RankCode body, RunOptions options = {}) {
  return run_body_under_many_seeds(
      ranks, [&body](Comm& comm) { return detail::invoke_for_result(body, comm); },
      std::move(options));
}

}  // namespace ranksim::test
