#include "sim/model/allowances.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sim/model/caller.hpp"

namespace ranksim::model {
namespace {

bool ends_with_path(std::string_view path, std::string_view end) {
  return path.ends_with(end) && (path.size() == end.size() || end.starts_with('/') ||
                                 path[path.size() - end.size() - 1] == '/');
}

// A compiler may have recorded less of the path than the user gives.
bool is_at(const Allowance& allowance, const Frame& frame) {
  return (allowance.line == 0 || allowance.line == frame.line) && !frame.file.empty() &&
         (ends_with_path(frame.file, allowance.file) || ends_with_path(allowance.file, frame.file));
}

}  // namespace

bool is_allowed(std::span<const Allowance> allowances, const Finding& finding) {
  return std::any_of(allowances.begin(), allowances.end(), [&](const Allowance& allowance) {
    const auto passes_there = [&](const Side& side) {
      return std::any_of(side.stack.begin(), side.stack.end(),
                         [&](const Frame& frame) { return is_at(allowance, frame); });
    };
    return allowance.kind == finding.kind &&
           (allowance.file.empty() ||
            std::any_of(finding.sides.begin(), finding.sides.end(), passes_there));
  });
}

void note_allowed(Outcome& outcome, const Finding& finding) {
  const Frame* const place = finding.sides.empty() ? nullptr : own_frame(finding.sides[0].stack);
  outcome.allowed.push_back(finding.kind);
  outcome.notices.push_back(fmt::format(
      "allowed: {} [{}]{}", finding.message, name_of(finding.kind),
      place == nullptr
          ? ""
          : fmt::format(" at {}:{}", place->file.substr(place->file.rfind('/') + 1), place->line)));
}

}  // namespace ranksim::model
