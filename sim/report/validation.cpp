#include "sim/report/validation.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/report/printable.hpp"
#include "sim/report/text.hpp"

namespace ranksim::report {
namespace {

using Status = JunitTest::Status;

constexpr const char* kRowFormat = "{:<7}  {:<{}}  {:<6}  {:>5}  {:<15}  {}";

std::size_t count_rows(const ValidationReport& report, Status status) {
  return static_cast<std::size_t>(
      std::count_if(report.rows.begin(), report.rows.end(),
                    [&](const ValidationRow& row) { return row.status() == status; }));
}

}  // namespace

Status ValidationRow::status() const {
  const detail::RealRun& real = outcome.real.value();
  if (outcome.fixed_twin && real.simulated == Verdict::finding) return Status::failed;
  if (real.ending == detail::RealRun::Ending::skipped) return Status::skipped;
  return real.simulated == Verdict::clean && real.ending != detail::RealRun::Ending::agrees
             ? Status::failed
             : Status::passed;
}

Verdict ValidationReport::verdict() const {
  if (count_rows(*this, Status::failed) != 0) return Verdict::finding;
  return count_rows(*this, Status::passed) != 0 ? Verdict::clean : Verdict::undecided;
}

std::string ValidationReport::reason() const {
  if (verdict() != Verdict::undecided) return {};
  if (!unavailable.empty()) return unavailable;
  return rows.empty() ? "there is nothing to run"
                      : "every run was skipped: " + rows[0].outcome.real.value().message;
}

std::string validation_heading(std::size_t name_width) {
  return fmt::format(fmt::runtime(kRowFormat), "", "case", name_width, "twin", "ranks", "simulated",
                     "real");
}

std::string validation_line(const ValidationRow& row, std::size_t name_width) {
  constexpr std::size_t kLongestDetail = 140;
  const Outcome& outcome = row.outcome;
  const detail::RealRun& real = outcome.real.value();
  const Status status = row.status();
  return fmt::format(fmt::runtime(kRowFormat),
                     status == Status::passed   ? "ok"
                     : status == Status::failed ? "FAILED"
                                                : "skipped",
                     printable(row.name), name_width, outcome.fixed_twin ? "fixed" : "",
                     outcome.ranks,
                     real.simulated == Verdict::finding ? name_of(outcome.findings.front().kind)
                                                        : name_of(real.simulated),
                     fmt::format("{}{}{}", name_of(real.ending), real.message.empty() ? "" : ": ",
                                 printable(real.message, kLongestDetail)));
}

std::string render_text(const ValidationReport& report, bool colour) {
  std::string text = report.rows.empty() ? "" : "\n";
  for (const ValidationRow& row : report.rows) {
    if (row.status() == Status::failed) text += render_text(row.outcome, colour) + "\n";
  }
  if (report.verdict() == Verdict::undecided)
    return text + fmt::format("undecided: {}\n", printable(report.reason()));
  return text + fmt::format("{} on {}: {} ok, {} failed, {} skipped\n",
                            report.verdict() == Verdict::clean ? "clean" : "failed",
                            name_of(report.backend), count_rows(report, Status::passed),
                            count_rows(report, Status::failed),
                            count_rows(report, Status::skipped));
}

std::vector<JunitTest> junit_tests_of(const ValidationReport& report) {
  std::vector<JunitTest> tests;
  for (const ValidationRow& row : report.rows) {
    JunitTest& test = tests.emplace_back(junit_test_of(row.outcome));
    test.name = fmt::format("{}{} on {} ranks", row.name, row.outcome.fixed_twin ? " (fixed)" : "",
                            row.outcome.ranks);
    test.status = row.status();
    if (test.status != Status::skipped) continue;
    test.type.clear();
    test.message = row.outcome.real.value().message;
  }
  if (report.verdict() == Verdict::undecided)
    tests.push_back({"validate", Status::error, "undecided", report.reason(), ""});
  return tests;
}

}  // namespace ranksim::report
