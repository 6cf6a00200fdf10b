#pragma once

#include <span>
#include <string>

#include "ranksim/outcome.hpp"

namespace ranksim::report {

struct JunitTest {
  enum class Status : std::uint8_t { passed, failed, error, skipped };

  std::string name;
  Status status = Status::passed;
  std::string type;
  std::string message;
  std::string text;
};

// A finding is a failure, and an undecided run is an error.
[[nodiscard]] JunitTest junit_test_of(const Outcome& outcome);

[[nodiscard]] std::string render_junit(std::span<const JunitTest> tests);

}  // namespace ranksim::report
