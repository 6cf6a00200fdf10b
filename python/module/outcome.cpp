#include "fuzz/failure.hpp"
#include "python/module/module.hpp"
#include "sim/report/html.hpp"
#include "sim/report/junit.hpp"
#include "sim/report/sources.hpp"
#include "sim/report/text.hpp"
#include "sim/scenario/host.hpp"
#include "sim/scenario/reruns.hpp"

namespace ranksim::python {
namespace {

// Ranks, call, note and stack.
using PySides = std::vector<std::tuple<std::vector<int>, std::string, std::string, PyStack>>;

std::vector<Side> sides_from(const PySides& given) {
  std::vector<Side> sides;
  for (const auto& [ranks, call, note, stack] : given) {
    Side& side = sides.emplace_back();
    side.ranks = ranks;
    side.call = call;
    side.note = note;
    side.stack = stack_from(stack);
  }
  return sides;
}

template <auto kMember, auto kLast>
void bind_by_name(nb::class_<Outcome>& type, const char* name) {
  type.def_prop_rw(
      name, [](const Outcome& outcome) { return name_of(outcome.*kMember); },
      [](Outcome& outcome, std::string_view text) { outcome.*kMember = named(text, kLast); });
}

void lead_with(Outcome& outcome, std::string_view kind, std::string message, const PySides& sides,
               std::vector<std::string> notes, const std::vector<std::string>& allow) {
  Finding finding{named(kind, FindingKind::nondeterminism), Severity::error, std::move(message),
                  sides_from(sides), std::move(notes)};
  if (is_allowed(scenario::parse_allowances(allow), finding))
    return model::note_allowed(outcome, finding);
  outcome.findings.insert(outcome.findings.begin(), std::move(finding));
  outcome.grounds = detail::Grounds::checked;
  outcome.verdict = Verdict::finding;
  outcome.reason.clear();
}

void compare_with_real(Outcome& outcome, std::string_view backend, std::string_view ending,
                       bool hardware, std::string message, const PySides& sides) {
  scenario::compare_with_real(outcome, {.backend = named(backend, Rules::gloo),
                                        .ending = named(ending, detail::RealRun::Ending::skipped),
                                        .hardware = hardware,
                                        .message = std::move(message),
                                        .sides = sides_from(sides)});
}

}  // namespace

void bind_outcome(nb::module_& module) {
  nb::enum_<detail::Grounds>(module, "Grounds")
      .value("CHECKED", detail::Grounds::checked)
      .value("NO_ROWS", detail::Grounds::no_rows)
      .value("NO_CALLS", detail::Grounds::no_calls)
      .value("NO_RESULT", detail::Grounds::no_result)
      .value("INCONCLUSIVE", detail::Grounds::inconclusive)
      .value("REFUSED", detail::Grounds::refused)
      .value("ALLOWED_STOP", detail::Grounds::allowed_stop);
  nb::class_<Outcome> type(module, "Outcome");
  bind_by_name<&Outcome::verdict, Verdict::undecided>(type, "verdict");
  bind_by_name<&Outcome::rules, Rules::gloo>(type, "rules");
  type.def(nb::init<>())
      .def_rw("reason", &Outcome::reason)
      .def_prop_rw(
          "also_with", [](const Outcome& outcome) { return pair_from(outcome.also_with); },
          [](Outcome& outcome, PyAlsoWith given) {
            if (given) outcome.also_with = {given->first, given->second};
          },
          nb::for_setter(nb::arg().none()))
      .def_ro("grounds", &Outcome::grounds)
      .def_rw("subject", &Outcome::scenario)
      .def_rw("seed", &Outcome::seed)
      .def_rw("ranks", &Outcome::ranks)
      .def_rw("shards", &Outcome::shards)
      .def_rw("calls", &Outcome::calls)
      .def_rw("cases", &Outcome::cases)
      .def_rw("trace_hash", &Outcome::trace_hash)
      .def_rw("case_text", &Outcome::case_text)
      .def_rw("case_file", &Outcome::case_file)
      .def_rw("replay_command", &Outcome::replay_command)
      .def_rw("notices", &Outcome::notices)
      .def_prop_ro(
          "headline",
          [](const Outcome& outcome) -> std::optional<std::pair<std::string_view, std::string>> {
            if (outcome.verdict != Verdict::finding) return {};
            return std::pair(name_of(outcome.findings.front().kind),
                             outcome.findings.front().message);
          })
      .def_prop_ro("fails",
                   [](const Outcome& outcome) { return fuzz::failure_of(outcome).has_value(); })
      .def("lead_with", &lead_with, "kind"_a, "message"_a, "sides"_a, "notes"_a,
           "allow"_a = nb::list())
      .def("add_note",
           [](Outcome& outcome, std::string note) {
             std::vector<std::string>& notes = outcome.findings.at(0).notes;
             notes.insert(notes.begin(), std::move(note));
           })
      .def("take_allowed",
           [](Outcome& outcome, const Outcome& stopped) {
             const Finding& finding = stopped.findings.at(0);
             if (std::count(outcome.allowed.begin(), outcome.allowed.end(), finding.kind) == 0)
               model::note_allowed(outcome, finding);
           })
      .def("compare_with_real", &compare_with_real)
      .def("compare_with_saved", &scenario::compare_with_saved)
      .def("take_warnings",
           [](Outcome& outcome, const Outcome& earlier) {
             const auto is_new = [&](FindingKind kind) {
               return std::count(outcome.allowed.begin(), outcome.allowed.end(), kind) == 0;
             };
             if (std::any_of(earlier.allowed.begin(), earlier.allowed.end(), is_new)) {
               outcome.allowed.insert(outcome.allowed.end(), earlier.allowed.begin(),
                                      earlier.allowed.end());
               outcome.notices.insert(outcome.notices.end(), earlier.notices.begin(),
                                      earlier.notices.end());
             }
             for (const Finding& warning : earlier.findings) {
               const auto same = [&](const Finding& known) { return known.kind == warning.kind; };
               if (std::none_of(outcome.findings.begin(), outcome.findings.end(), same))
                 outcome.findings.push_back(warning);
             }
           })
      .def("cover",
           [](Outcome& outcome, int fewest_ranks, int most_ranks, std::uint64_t discarded,
              std::uint64_t allowed) {
             outcome.coverage = Coverage{.discarded = discarded,
                                         .fewest_ranks = fewest_ranks,
                                         .most_ranks = most_ranks,
                                         .allowed = allowed};
           })
      .def("count_saved_cases",
           [](Outcome& outcome, std::uint64_t count) {
             if (outcome.coverage) outcome.coverage->saved_cases = count;
           })
      .def("add_sources", &report::add_sources)
      .def("text",
           [](const Outcome& outcome, bool colour) { return report::render_text(outcome, colour); })
      .def("json", [](const Outcome& outcome) { return to_json(outcome); })
      .def("html", [](const Outcome& outcome) { return report::render_html(outcome); })
      .def("junit", [](const Outcome& outcome) {
        return report::render_junit(std::array{report::junit_test_of(outcome)});
      });
}

}  // namespace ranksim::python
