#include "fuzz/search/failure.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "sim/model/hash.hpp"

namespace ranksim::fuzz {
std::optional<Failure> failure_of(const Outcome& outcome) {
  if (outcome.verdict != Verdict::finding || outcome.grounds == detail::Grounds::allowed_stop)
    return {};
  const Finding& first = outcome.findings.front();
  model::Hash deed;
  for (const char letter : first.deed) {
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0) deed.add({&letter, 1});
  }
  Failure failure{first.kind, outcome.trace_hash, outcome.grounds == detail::Grounds::crashed,
                  deed.value()};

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
  if (a.kind != b.kind || a.deed != b.deed) return false;
  // A wrong result has no line of its own: it is shown at whichever call came last.
  if (a.kind == FindingKind::wrong_result || a.lines[0] == 0 || b.lines[0] == 0) return true;
  return std::any_of(a.lines.begin(), a.lines.end(), [&](std::uint64_t line) {
    return line != 0 && std::find(b.lines.begin(), b.lines.end(), line) != b.lines.end();
  });
}

}  // namespace ranksim::fuzz
