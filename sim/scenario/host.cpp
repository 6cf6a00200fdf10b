#include "sim/scenario/host.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "ranksim/error.hpp"
#include "sim/scenario/spelling.hpp"

namespace ranksim::scenario {
namespace {

model::Allowance parse_allowance(std::string_view text) {
  const auto refuse = [&](std::string_view problem) {
    return InputError(fmt::format("--allow takes KIND[@FILE[:LINE]], not '{}': {}", text, problem));
  };
  const std::size_t at = text.find('@');
  const std::optional<FindingKind> kind =
      parse_name(text.substr(0, at), FindingKind::nondeterminism);
  if (!kind) throw refuse("KIND is the word that a report gives in brackets, such as wrong_result");
  if (kind == FindingKind::nondeterminism) throw refuse("it leaves no verdict to trust");
  if (at == std::string_view::npos) return {*kind};

  std::string_view file = trimmed(text.substr(at + 1));
  std::optional<int> line = 0;
  if (const std::size_t colon = file.rfind(':'); colon != std::string_view::npos) {
    line = parse_number<int>(file.substr(colon + 1));
    if (line.value_or(0) < 1) throw refuse("LINE is a number from 1 up");
    file = trimmed(file.substr(0, colon));
  }
  if (file.empty()) throw refuse("FILE is missing");
  return {*kind, std::filesystem::path(file).lexically_normal(), line.value_or(0)};
}

}  // namespace

std::vector<model::Allowance> parse_allowances(std::span<const std::string> texts) {
  std::vector<model::Allowance> allowances(texts.size());
  std::transform(texts.begin(), texts.end(), allowances.begin(), parse_allowance);
  return allowances;
}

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

void settle_verdict(Outcome& outcome, bool strict, std::span<const model::Allowance> allowances) {
  for (Finding& finding : outcome.findings) {
    if (strict) finding.severity = Severity::error;
  }
  outcome.verdict = has_error(outcome) ? Verdict::finding : Verdict::clean;
  if (outcome.verdict == Verdict::clean || !is_allowed(allowances, outcome.findings.front()))
    return;
  outcome.grounds = detail::Grounds::allowed_stop;
  outcome.notices.push_back(fmt::format("{} is allowed, but a run cannot go on past it",
                                        name_of(outcome.findings.front().kind)));
}

bool has_error(const Outcome& outcome) {
  return std::any_of(outcome.findings.begin(), outcome.findings.end(),
                     [](const Finding& finding) { return finding.severity == Severity::error; });
}

}  // namespace ranksim::scenario
