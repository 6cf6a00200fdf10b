#include "fuzz/failure.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "sim/model/faults.hpp"
#include "sim/model/hash.hpp"

namespace ranksim::fuzz {
namespace {

// The letters of "ranks 0-2 raised ...", less the word for ranks, which changes with their number.
std::uint64_t wording_of(std::string message) {
  for (const std::string_view word : {"ranks", "rank"}) {
    for (std::size_t at = 0; (at = message.find(word)) != std::string::npos;)
      message.erase(at, word.size());
  }
  std::erase_if(message, [](unsigned char letter) { return std::isalpha(letter) == 0; });
  model::Hash hash;
  hash.add(message);
  return hash.value();
}

}  // namespace

std::optional<Failure> failure_of(const Outcome& outcome) {
  if (outcome.verdict != Verdict::finding || outcome.grounds == detail::Grounds::allowed_stop)
    return {};
  const Finding& first = outcome.findings.front();
  Failure failure{.kind = first.kind, .trace_hash = outcome.trace_hash};
  if (model::is_fault(first.kind)) failure.wording = wording_of(first.message);

  std::set<std::uint64_t> lines;
  for (const Side& side : first.sides) {
    for (const Frame& frame : side.stack) {
      model::Hash hash;
      hash.add(frame.file);
      hash.add(static_cast<std::uint64_t>(frame.line));
      if (lines.size() < failure.lines.size()) lines.insert(hash.value());
    }
  }
  std::copy(lines.begin(), lines.end(), failure.lines.begin());
  return failure;
}

bool fail_alike(const Failure& a, const Failure& b) {
  if (a.kind != b.kind || a.wording != b.wording) return false;
  // A wrong result has no line of its own: it is shown at whichever call came last.
  if (a.kind == FindingKind::wrong_result || a.lines[0] == 0 || b.lines[0] == 0) return true;
  return std::any_of(a.lines.begin(), a.lines.end(), [&](std::uint64_t line) {
    return line != 0 && std::find(b.lines.begin(), b.lines.end(), line) != b.lines.end();
  });
}

}  // namespace ranksim::fuzz
