#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "sim/cases/json_text.hpp"
#include "sim/cases/schema.hpp"
#include "sim/os/files.hpp"

namespace ranksim::cases {
namespace {

void check_header(const Field& root, const std::string& path, CaseKind wanted) {
  const Field format = root.at("format");
  if (format.text() == "ranksim-report")
    throw OtherKindOfFile("format: this is a report; its \"case_file\" names the case");
  if (os::folded(format.text()) != "ranksim-case") format.expected("\"ranksim-case\"");
  const Field version = root.at("version");
  if (version.number() > kCaseFileVersion)
    version.refuse("a later ranksim wrote this file; upgrade to read it");
  if (version.number() != kCaseFileVersion) version.expected("1");
  const std::optional<CaseKind> kind = os::parse_name(root.at("kind").text(), CaseKind::function);
  if (!kind) root.at("kind").expected("scenario, script or function");
  if (kind == wanted) return;
  if (kind == CaseKind::scenario)
    throw OtherKindOfFile("kind: a C++ scenario's case runs with: ranksim replay " +
                          os::shell_word(path));
  if (kind == CaseKind::script)
    throw OtherKindOfFile("kind: a script's case runs with: ranksim-torch replay " +
                          os::shell_word(path));
  throw OtherKindOfFile(
      "kind: a Python function's case runs when you give case=FILE to its check or check_metric");
}

}  // namespace

std::string_view name_of(CaseKind kind) {
  return std::array{"scenario", "script", "function"}.at(static_cast<std::size_t>(kind));
}

CaseFile parse_case_file(const std::string& text, const std::string& path, CaseKind kind) {
  try {
    const Json json = parse_json(text);
    CaseFile file{path, kind};
    check_header({json, ""}, path, kind);
    read_fields({json, ""}, file);
    return file;
  } catch (const OtherKindOfFile& other) {
    throw OtherKindOfFile(fmt::format("{}: {}", path, other.what()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path, error.what()));
  }
}

CaseFile read_case_file(const std::filesystem::path& path, CaseKind kind) {
  return parse_case_file(os::read_file(path, kMostCaseFileBytes), path.string(), kind);
}

std::vector<CaseFile> read_saved_cases(const std::string& folder, const std::string& name,
                                       CaseKind kind, std::vector<std::string>& notices) {
  std::vector<CaseFile> found;
  for (const std::filesystem::path& path : os::list_json_files(folder)) {
    try {
      found.push_back(read_case_file(path, kind));
    } catch (const OtherKindOfFile&) {
      continue;
    } catch (const InputError& error) {
      if (path.filename().string().starts_with(case_file_prefix(name))) throw;
      notices.push_back(fmt::format("a file was skipped: {}", error.what()));
    }
  }
  return found;
}

bool is_case_text(const std::string& text) {
  try {
    return os::folded(Field{parse_json(text), ""}.at("format").text()) == "ranksim-case";
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace ranksim::cases
