#include "sim/scenario/reruns.hpp"

#include <fmt/format.h>

namespace ranksim::scenario {

void compare_with_saved(Outcome& outcome, std::string_view kind, std::string_view message) {
  if (outcome.verdict == Verdict::clean)
    outcome.notices.push_back(fmt::format("the saved finding, {}, is gone", kind));
  if (outcome.verdict != Verdict::finding) return;
  const Finding& now = outcome.findings.front();
  if (name_of(now.kind) != kind) {
    outcome.notices.push_back(
        fmt::format("the finding has changed: it was {}, and is now {}", kind, name_of(now.kind)));
  } else if (!message.empty() && now.message != message) {
    outcome.notices.push_back(fmt::format("the message has changed: it was \"{}\"", message));
  }
}

void compare_with_real(Outcome& simulated, detail::RealRun real) {
  using Ending = detail::RealRun::Ending;
  real.simulated = simulated.verdict;
  if (simulated.verdict == Verdict::finding) {
    if (real.ending == Ending::agrees) real.ending = Ending::tolerated;
  } else if (real.ending == Ending::skipped) {
    if (simulated.verdict == Verdict::clean) simulated.reason = real.message;
    simulated.verdict = Verdict::undecided;
  } else if (real.ending != Ending::agrees) {
    const FindingKind kind = real.ending == Ending::hang    ? FindingKind::stalled
                             : real.ending == Ending::crash ? FindingKind::rank_error
                                                            : FindingKind::wrong_result;
    simulated.verdict = Verdict::finding;
    simulated.reason.clear();
    simulated.findings.insert(
        simulated.findings.begin(),
        {.kind = kind,
         .message = fmt::format("on {}, {}", name_of(real.backend), real.message),
         .sides = real.sides,
         .notes = {
             "The simulator finds no fault in this case. Look at the machine, the library, and at "
             "state that simulated ranks share and real ones do not."}});
  }
  simulated.real = std::move(real);
}

}  // namespace ranksim::scenario
