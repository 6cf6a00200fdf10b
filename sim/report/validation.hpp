#pragma once

#include <string>
#include <vector>

#include "ranksim/outcome.hpp"
#include "sim/report/junit.hpp"

namespace ranksim::report {

// One case of `validate`. Its outcome has a real run, if only a skipped one.
struct ValidationRow {
  std::string name;
  Outcome outcome;

  // It fails only where the simulator said clean and the real run disagrees, or where a fixed twin
  // is not clean. Whatever a faulty twin does for real refutes nothing.
  [[nodiscard]] JunitTest::Status status() const;
};

struct ValidationReport {
  Rules backend;
  std::vector<ValidationRow> rows;
  std::string unavailable;  // why nothing could be run

  // Undecided if nothing ran for real.
  [[nodiscard]] Verdict verdict() const;
  [[nodiscard]] std::string reason() const;
};

// The table is printed a line at a time, as the runs end.
[[nodiscard]] std::string validation_heading(std::size_t name_width);
[[nodiscard]] std::string validation_line(const ValidationRow& row, std::size_t name_width);

// The failures in full, and the totals.
[[nodiscard]] std::string render_text(const ValidationReport& report, bool colour);
[[nodiscard]] std::string to_json(const ValidationReport& report);
[[nodiscard]] std::vector<JunitTest> junit_tests_of(const ValidationReport& report);

}  // namespace ranksim::report
