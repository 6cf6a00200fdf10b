#include "sim/scenario/report_files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "sim/scenario/case_file.hpp"
#include "sim/scenario/files.hpp"

namespace ranksim::scenario {

void check_report_files(const std::vector<std::string>& reports,
                        const std::vector<std::string>& inputs) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  std::set<fs::path> taken;
  for (const std::string& report : reports) {
    const fs::path file = fs::weakly_canonical(fs::absolute(report, ignored), ignored);
    if (report.empty() || is_stream(report)) continue;
    const auto refuse = [&](std::string_view what) {
      throw InputError(fmt::format("{} is {}; give the report another name", report, what));
    };
    if (!taken.insert(file).second) refuse("asked for twice");
    if (!fs::is_regular_file(file, ignored)) continue;
    for (const std::string& input : inputs) {
      // A program's own flag may be written --data=FILE.
      if (fs::equivalent(file, input, ignored) ||
          fs::equivalent(file, input.substr(input.find('=') + 1), ignored))
        refuse("an input of this command");
    }
    if (access(file.c_str(), R_OK) == 0 && fs::file_size(file, ignored) <= kMostCaseFileBytes &&
        is_case_text(read_file(file, kMostCaseFileBytes)))
      refuse("a saved case");
  }
}

}  // namespace ranksim::scenario
