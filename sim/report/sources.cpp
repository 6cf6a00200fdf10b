#include "sim/report/sources.hpp"

#include <filesystem>
#include <fstream>
#include <map>
#include <system_error>

#include "sim/os/spelling.hpp"

namespace ranksim::report {
namespace {

class SourceFiles {
 public:
  void annotate(std::vector<Side>& sides) {
    for (Side& side : sides) annotate(side);
  }

  void annotate(Side& side) {
    for (Frame& frame : side.stack) {
      const std::vector<std::string>& lines = lines_of(frame.file);
      if (frame.line >= 1 && static_cast<std::size_t>(frame.line) <= lines.size())
        frame.source = os::trimmed(lines[static_cast<std::size_t>(frame.line - 1)]);
    }
  }

 private:
  const std::vector<std::string>& lines_of(const std::string& path) {
    const auto [entry, is_new] = files_.try_emplace(path);
    if (std::error_code ignored; is_new && std::filesystem::is_regular_file(path, ignored)) {
      std::ifstream file(path);
      for (std::string line; std::getline(file, line);) entry->second.push_back(line);
    }
    return entry->second;
  }

  std::map<std::string, std::vector<std::string>> files_;
};

}  // namespace

void add_sources(Outcome& outcome) {
  SourceFiles files;
  for (Finding& finding : outcome.findings) files.annotate(finding.sides);
  files.annotate(outcome.blocked);
  for (detail::Lane& lane : outcome.recent_calls) {
    for (detail::Lane::Step& step : lane.steps) files.annotate(step.call);
  }
  if (outcome.real) files.annotate(outcome.real->sides);
}

}  // namespace ranksim::report
