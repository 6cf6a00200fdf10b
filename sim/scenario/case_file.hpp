#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>

#include "ranksim/error.hpp"
#include "ranksim/finding.hpp"
#include "ranksim/scenario.hpp"
#include "sim/scenario/case.hpp"

namespace ranksim::scenario {

inline constexpr int kCaseFileVersion = 1;
inline constexpr std::size_t kMostCaseFileBytes = std::size_t{256} << 20;

// A saved case of kind "scenario". The format is described in docs/formats.md.
struct CaseFile {
  std::string path{};  // that it was read from
  std::string scenario{};
  bool fixed_twin = false;  // only a record of which twin failed
  Rules rules = Rules::nccl;
  bool strict = false;
  std::optional<FindingKind> finding{};
  std::string message{};
  Case input{};
};

// A sound file that is no scenario's case: a report, or a case for the Python package.
class OtherKindOfFile : public InputError {
 public:
  using InputError::InputError;
};

// Throws InputError if a name or a key is not UTF-8.
[[nodiscard]] std::string case_file_text(const CaseFile& file);

// How the names of a subject's case files begin.
[[nodiscard]] std::string case_file_prefix(std::string name);

// Saves a case of any kind, and returns its path. The file's name comes from its content, and no
// other case is ever replaced. Throws InputError, also for a text that could not be read back.
std::string write_case_file(const std::string& folder, const std::string& name,
                            std::string_view text);

// These throw an InputError that gives the file, the field and the cause. For a case of another
// kind it gives the command that runs it.
[[nodiscard]] CaseFile parse_case_file(std::string text, const std::string& path);
[[nodiscard]] CaseFile read_case_file(const std::filesystem::path& path);

// A case of the given kind as strict JSON, of which only the header has been checked.
[[nodiscard]] std::string read_case_json(const std::filesystem::path& path, std::string_view kind);

// Whether it reads as a case of any kind.
[[nodiscard]] bool is_case_text(std::string text);

// The case with the scenario's columns in their declared order, and all of its parameters.
[[nodiscard]] Case fit_case(const CaseFile& file, const detail::ScenarioSpec& spec);

}  // namespace ranksim::scenario
