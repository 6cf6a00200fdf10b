#include "sim/scenario/host.hpp"

#include <fmt/format.h>

#include <cmath>

#include "ranksim/error.hpp"

namespace ranksim::scenario {

Settings checked(const Settings& settings) {
  constexpr std::size_t kLeastStackKib = 64;
  constexpr std::size_t kMostStackKib = std::size_t{1} << 20;
  if (!(settings.timeout_s > 0)) {
    throw InputError(
        fmt::format("the timeout must be above 0 seconds, not {}", settings.timeout_s));
  }
  const std::size_t stack_kib = settings.stack_bytes.value_or(kLeastStackKib << 10) >> 10;
  if (stack_kib < kLeastStackKib || stack_kib > kMostStackKib) {
    throw InputError(fmt::format("a rank's stack takes {} to {} KiB, not {}", kLeastStackKib,
                                 kMostStackKib, stack_kib));
  }
  return settings;
}

void add_to_trace(model::Hash& trace, const Result& result) {
  for (const auto& [path, value] : result.entries()) {
    const auto number = value.as<double>();
    trace.add(path);
    // Compilers differ in the sign that they give a NaN.
    trace.add(std::isnan(number) ? 1 : std::bit_cast<std::uint64_t>(number));
  }
}

void settle_verdict(Outcome& outcome, bool strict) {
  outcome.verdict = Verdict::clean;
  for (Finding& finding : outcome.findings) {
    if (strict) finding.severity = Severity::error;
    if (finding.severity == Severity::error) outcome.verdict = Verdict::finding;
  }
}

}  // namespace ranksim::scenario
