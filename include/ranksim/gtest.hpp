#pragma once

// Matchers for an Outcome. A failed match prints the whole report.
//
//   EXPECT_THAT(ranksim::run(4, body), ranksim::IsClean());
//
// With this header in a program, an ASSERT or EXPECT that fails on a rank does not fail the test by
// itself. It becomes that rank's `rank_error`, ahead of the hang that it causes.

#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>

#include <memory>
#include <ostream>

#include "ranksim/detail/assertions.hpp"
#include "ranksim/ranksim.hpp"  // IWYU pragma: export

namespace ranksim {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Outcome& outcome, std::ostream* out) { *out << '\n' << outcome; }

MATCHER(IsClean, negation ? "is not clean" : "is clean") { return arg.verdict == Verdict::clean; }

// The first finding, which is the first cause, has this kind.
MATCHER_P(HasFinding, kind,
          std::string(negation ? "does not lead with " : "leads with ").append(name_of(kind))) {
  return !arg.findings.empty() && arg.findings.front().kind == kind;
}

namespace detail {

class RankAssertions final : public ::testing::ScopedFakeTestPartResultReporter {
 public:
  RankAssertions() : ScopedFakeTestPartResultReporter(INTERCEPT_ONLY_CURRENT_THREAD, nullptr) {}

  void ReportTestPartResult(const ::testing::TestPartResult& result) override {
    if (!result.failed()) return;
    const char* file = result.file_name();
    note_failed_assertion(file == nullptr ? "" : file, result.line_number(), result.message());
  }
};

inline const bool kCatchesAssertions = set_assertion_catcher(
    []() -> std::shared_ptr<void> { return std::make_shared<RankAssertions>(); });

}  // namespace detail
}  // namespace ranksim
