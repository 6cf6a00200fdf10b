#include "cli/output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "ranksim/error.hpp"
#include "sim/report/junit.hpp"
#include "sim/report/printable.hpp"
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

}  // namespace

int publish(const Outcome& outcome, const Arguments& arguments) {
  std::fputs(report::render_text(outcome, wants_colour()).c_str(), stdout);
  const bool printed = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
  if (!arguments.json_file.empty()) scenario::write_file(arguments.json_file, to_json(outcome));
  if (!arguments.junit_file.empty()) {
    const report::JunitTest test = report::junit_test_of(outcome);
    scenario::write_file(arguments.junit_file, report::render_junit(std::span(&test, 1)));
  }
  if (!printed) throw InputError("cannot write the report to standard output");
  if (outcome.verdict == Verdict::undecided) return kUndecided;
  return outcome.verdict == Verdict::clean ? kClean : kFinding;
}

int guarded(const std::function<int()>& command) {
  try {
    return command();
  } catch (const InputError& error) {
    fmt::print(stderr, "error: {}\n", report::printable(error.what()));
    return kBadInput;
  } catch (const std::exception& error) {
    fmt::print(stderr, "undecided: internal error: {}\n", report::printable(error.what()));
    return kUndecided;
  }
}

}  // namespace ranksim::cli
