#include "cli/report_guard.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "sim/program/standins.hpp"
#include "sim/scenario/report_files.hpp"

namespace ranksim::cli {
namespace {

struct OlderReport {
  std::string path;
  ino_t inode;
};

std::vector<OlderReport> older_reports;

// A report that has been written meanwhile is another file, perhaps by another process of a launch.
void remove_older_reports(int signal) {
  for (const OlderReport& report : older_reports) {
    struct stat now {};
    if (lstat(report.path.c_str(), &now) == 0 && now.st_ino == report.inode)
      unlink(report.path.c_str());
  }
  std::signal(signal, SIG_DFL);
  raise(signal);
}

}  // namespace

void guard_reports(const Arguments& arguments) {
  const std::vector reports{arguments.json_file, arguments.junit_file, arguments.html_file};
  std::vector<std::string> inputs = arguments.paths;
  if (arguments.command == Command::replay) inputs = {arguments.subject};
  if (arguments.command == Command::exec) {
    inputs = arguments.program;
    inputs.front() = program::locate_program(inputs.front());
  }
  inputs.emplace_back("/proc/self/exe");
  scenario::check_report_files(reports, inputs);

  older_reports.clear();
  for (const std::string& path : reports) {
    if (struct stat found{}; lstat(path.c_str(), &found) == 0 && S_ISREG(found.st_mode))
      older_reports.push_back({std::filesystem::absolute(path), found.st_ino});
  }
  if (older_reports.empty()) return;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler == SIG_DFL) std::signal(signal, remove_older_reports);
  }
}

}  // namespace ranksim::cli
