#include "fuzz/conclude.hpp"

#include <fmt/format.h>

#include <numeric>

#include "fuzz/saved_cases.hpp"
#include "fuzz/shrink.hpp"
#include "ranksim/error.hpp"
#include "sim/fiber/supervisor.hpp"
#include "sim/model/sides.hpp"
#include "sim/report/case_text.hpp"
#include "sim/scenario/files.hpp"

namespace ranksim::fuzz {
namespace {

constexpr std::chrono::seconds kShrinkFor(30);

// While a stall is shrunk, this stands in for the timeout. The result must then last the real one.
constexpr double kQuickTimeoutS = 0.2;

std::string in_words(const Probe& probe) {
  if (!probe.failure) return probe.verdict == Verdict::clean ? "was clean" : "had no verdict";
  return fmt::format("gave {} with trace {:016x}", name_of(probe.failure->kind),
                     probe.failure->trace_hash);
}

class Conclusion {
 public:
  Conclusion(Campaign& campaign, const Subject& subject, const Lead& lead)
      : campaign_(campaign),
        subject_(subject),
        lead_(lead),
        smallest_(lead.input),
        expected_(lead.probe) {}

  int reach(const Publish& publish) {
    const bool stalled = lead_.probe.failure.value().kind == FindingKind::stalled;
    if (stalled || runs_the_same()) {
      shrink_case(stalled);
      also_with_ = campaign_.try_narrower_layouts(subject_, smallest_, expected_.failure.value());
    }
    const auto finish = [&](Outcome outcome) { return publish(annotated(std::move(outcome))); };
    if (expected_.crash && !other_) {
      if (runs_the_same()) return finish(subject_.outcome_of(*expected_.crash, smallest_));
      if (stalled && shrunk_) {  // it was only slow
        smallest_ = lead_.input;
        expected_ = lead_.probe;
        other_.reset();
        shrunk_ = false;
      }
    }
    return subject_.report(smallest_, finish);
  }

 private:
  // Which rank a crash is laid to, and after which call, may change with the timing.
  [[nodiscard]] bool is_expected(const Probe& probe) const {
    if (!probe.failure) return false;
    return expected_.crash ? probe.failure->kind == expected_.failure->kind
                           : probe.failure == expected_.failure;
  }

  bool runs_the_same() {
    const Probe again = subject_.probe(smallest_, true);
    if (!is_expected(again)) {
      other_ = again;
      return false;
    }
    expected_ = again;
    return true;
  }

  void shrink_case(bool stalled) {
    if (!lead_.choices) return;
    const double timeout_s = subject_.settings().timeout_s;
    const Subject quick =
        subject_.with_timeout(stalled ? std::min(timeout_s, kQuickTimeoutS) : timeout_s);
    const Failure original = expected_.failure.value();
    scenario::Case candidate;
    const auto still_fails = [&] {
      const Probe probe = quick.probe(candidate, true);
      if (!probe.failure || !fail_alike(*probe.failure, original)) return false;
      smallest_ = candidate;
      expected_ = probe;
      return true;
    };
    static_cast<void>(
        shrink(*lead_.choices,
               {[&](Tape& tape) { candidate = campaign_.cases().draw(tape); }, still_fails},
               std::chrono::steady_clock::now() + kShrinkFor));
    shrunk_ = true;
  }

  [[nodiscard]] Finding describe_nondeterminism(const Probe& other) const {
    Side side;
    side.ranks.resize(static_cast<std::size_t>(smallest_.ranks()));
    std::iota(side.ranks.begin(), side.ranks.end(), 0);
    side.stack = {model::frame_of(subject_.spec().site)};
    return {
        .kind = FindingKind::nondeterminism,
        .message = "the same case ran in two different ways",
        .sides = {side},
        .notes = {fmt::format("One run {}, and another {}.", in_words(expected_), in_words(other)),
                  "Look for state that outlives a run, a clock, an address, uninitialised "
                  "memory, or a generator other than comm.rng()."}};
  }

  [[nodiscard]] Outcome annotated(Outcome outcome) const {
    const Probe last{outcome.verdict, failure_of(outcome), {}};
    const bool steady = !other_ && is_expected(last);
    if (!steady) {
      outcome.findings.insert(outcome.findings.begin(),
                              describe_nondeterminism(other_.value_or(last)));
      outcome.verdict = Verdict::finding;
      outcome.reason.clear();
    }
    outcome.cases = lead_.cases;
    outcome.also_with = also_with_;
    outcome.notices.insert(outcome.notices.begin(), lead_.notices.begin(), lead_.notices.end());
    const std::string found =
        lead_.file.empty() ? fmt::format(" (found at case {})", lead_.cases) : "";
    const char* title = !lead_.file.empty() ? "saved case" : shrunk_ ? "smallest case" : "case";
    outcome.case_text =
        fmt::format("{}{}: {}", title, found, report::describe_case(subject_.spec(), smallest_));
    save(outcome);
    return outcome;
  }

  void save(Outcome& outcome) const {
    outcome.case_file = lead_.file;
    const std::string& folder = campaign_.options().out;
    try {
      if (lead_.file.empty() && !folder.empty()) {
        outcome.case_file = save_case(folder, subject_, smallest_, outcome.findings.front());
      }
    } catch (const InputError& error) {
      outcome.notices.push_back(fmt::format("the case is not saved: {}", error.what()));
    }
    const std::string& program = campaign_.sharing().program;
    if (outcome.case_file.empty() || program.empty()) return;
    outcome.replay_command = fmt::format("{} replay {}{}", scenario::shell_word(program),
                                         scenario::shell_word(outcome.case_file), replay_flags());
  }

  // For what the case file does not say, or says otherwise.
  [[nodiscard]] std::string replay_flags() const {
    const scenario::Settings& settings = subject_.settings();
    std::string flags = subject_.spec().is_fixed_twin ? " --fixed" : "";
    if (settings.timeout_s != scenario::Settings().timeout_s)
      flags += fmt::format(" --timeout {}", settings.timeout_s);
    if (settings.stack_bytes) flags += fmt::format(" --stack-kib {}", *settings.stack_bytes >> 10);
    for (const std::string& allowed : campaign_.options().allow)
      flags += " --allow " + scenario::shell_word(allowed);
    if (lead_.file.empty()) return flags;
    flags +=
        fmt::format(" --rules {}{}", name_of(settings.rules), settings.strict ? " --strict" : "");
    for (const auto& [name, value] : campaign_.options().parameters)
      flags += " --set " + scenario::shell_word(fmt::format("{}={}", name, to_string(value)));
    return flags;
  }

  Campaign& campaign_;
  const Subject& subject_;
  const Lead& lead_;
  scenario::Case smallest_;
  Probe expected_;              // of the smallest case
  std::optional<Probe> other_;  // a run of it that went otherwise
  std::optional<AlsoWith> also_with_;
  bool shrunk_ = false;
};

}  // namespace

int conclude(Campaign& campaign, const Lead& lead, const Publish& publish) {
  const Subject& subject = campaign.subject();
  if (lead.probe.crash && lead.probe.crash->rounds_directed)
    return publish(subject.outcome_of(*lead.probe.crash, lead.input));
  if (lead.probe.crash && subject.hides_a_finding(*lead.probe.crash)) {
    Lead seen_through = lead;
    seen_through.probe = subject.probe(lead.input, true);
    if (seen_through.probe.failure)
      return Conclusion(campaign, subject, seen_through).reach(publish);
  }
  if (subject.isolated() && !lead.probe.crash) {
    // One child for all of it is much quicker than one for each case, unless some case crashes.
    const fiber::ChildEnd end = fiber::run_in_child(
        [&] { return Conclusion(campaign, subject.not_isolated(), lead).reach(publish); });
    if (!end.crash) return end.exit_code;
  }
  return Conclusion(campaign, subject, lead).reach(publish);
}

}  // namespace ranksim::fuzz
