#include "cli/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "ranksim/error.hpp"
#include "real/interrupts.hpp"
#include "sim/report/html.hpp"
#include "sim/report/junit.hpp"
#include "sim/report/printable.hpp"
#include "sim/report/sources.hpp"
#include "sim/report/text.hpp"
#include "sim/scenario/files.hpp"

namespace ranksim::cli {
namespace {

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool wants_colour() {
  return isatty(STDOUT_FILENO) != 0 && environment("NO_COLOR").empty() &&
         environment("TERM") != "dumb";
}

template <class Report, class JunitTests, class Page>
void write_files(const Report& whole, const Arguments& arguments, JunitTests junit_tests,
                 Page page) {
  if (!arguments.json_file.empty()) scenario::write_file(arguments.json_file, to_json(whole));
  if (!arguments.junit_file.empty())
    scenario::write_file(arguments.junit_file, report::render_junit(junit_tests()));
  if (!arguments.html_file.empty()) scenario::write_file(arguments.html_file, page());
}

void write_files(const Outcome& outcome, const Arguments& arguments) {
  write_files(
      outcome, arguments, [&] { return std::array{report::junit_test_of(outcome)}; },
      [&] {
        Outcome with_sources = outcome;
        report::add_sources(with_sources);
        return report::render_html(with_sources);
      });
}

void write_files(const report::ValidationReport& report, const Arguments& arguments) {
  write_files(
      report, arguments, [&] { return report::junit_tests_of(report); },
      [&] { return report::render_html("validation", report::render_text(report, false)); });
}

template <class Report>
void write_out(const Report& whole, const Arguments& arguments) {
  std::fputs(report::render_text(whole, wants_colour()).c_str(), stdout);
  const bool printed = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
  write_files(whole, arguments);
  if (!printed) throw InputError("cannot write the report to standard output");
}

}  // namespace

ExitCode exit_code_of(Verdict verdict) {
  if (verdict == Verdict::undecided) return kUndecided;
  return verdict == Verdict::clean ? kClean : kFinding;
}

int publish(const Outcome& outcome, const Arguments& arguments) {
  write_out(outcome, arguments);
  return exit_code_of(outcome.verdict);
}

int publish(const report::ValidationReport& report, const Arguments& arguments) {
  write_out(report, arguments);
  return exit_code_of(report.verdict());
}

int guarded(const std::optional<Arguments>& arguments, const std::function<int()>& command) {
  try {
    return command();
  } catch (const InputError& error) {
    fmt::print(stderr, "error: {}\n", report::printable(error.what()));
    return kBadInput;
  } catch (const real::InterruptGuard::Interrupted&) {
    return kUndecided;  // only where the program has a handler of its own for the signal
  } catch (const std::exception& error) {
    fmt::print(stderr, "undecided: {}\n", report::printable(error.what()));
    Outcome outcome;
    outcome.verdict = Verdict::undecided;
    outcome.reason = error.what();
    return guarded({}, [&] {
      if (arguments) write_files(outcome, *arguments);
      return kUndecided;
    });
  }
}

}  // namespace ranksim::cli
