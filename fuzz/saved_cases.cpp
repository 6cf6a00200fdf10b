#include "fuzz/saved_cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "fuzz/layouts.hpp"
#include "ranksim/error.hpp"
#include "sim/report/case_text.hpp"
#include "sim/scenario/declaration.hpp"
#include "sim/scenario/files.hpp"
#include "sim/scenario/reruns.hpp"

namespace ranksim::fuzz {

std::vector<SavedInput> find_saved_cases(const detail::ScenarioSpec& spec,
                                         const CheckOptions& options,
                                         std::vector<std::string>& notices) {
  std::vector<SavedInput> found;
  for (const std::filesystem::path& path : scenario::list_json_files(options.out)) {
    scenario::CaseFile saved;
    try {
      saved = scenario::read_case_file(path);
    } catch (const scenario::OtherKindOfFile&) {
      continue;
    } catch (const InputError& error) {
      if (path.filename().string().starts_with(scenario::case_file_prefix(spec.name))) throw;
      notices.push_back(fmt::format("a file was skipped: {}", error.what()));
      continue;
    }
    if (saved.scenario != spec.name || !options.ranks.contains(saved.input.ranks()) ||
        (!spec.columns.empty() && !fits(saved.input.layout(), options.layouts)))
      continue;
    scenario::Case input = scenario::fit_case(saved, spec);
    const Parameters held = scenario::resolve_parameters(spec, options.parameters);
    for (const auto& entry : options.parameters)
      input.parameters[entry.first] = held.at(entry.first);
    found.push_back({path.string(), std::move(input)});
  }
  return found;
}

std::string save_case(const std::string& folder, const Subject& subject,
                      const scenario::Case& input, const Finding& finding) {
  const std::string text = scenario::case_file_text({.scenario = subject.spec().name,
                                                     .fixed_twin = subject.spec().is_fixed_twin,
                                                     .rules = subject.settings().rules,
                                                     .strict = subject.settings().strict,
                                                     .finding = finding.kind,
                                                     .message = finding.message,
                                                     .input = input});
  return scenario::write_case_file(folder, subject.spec().name, text);
}

void note_replay(Outcome& outcome, const detail::ScenarioSpec& spec,
                 const scenario::CaseFile& saved) {
  outcome.case_file = saved.path;
  outcome.case_text = "saved case: " + report::describe_case(spec, saved.input);
  if (saved.fixed_twin && !spec.is_fixed_twin) {
    outcome.notices.emplace_back("the case was saved from the fixed twin; --fixed runs that one");
  } else if (saved.finding) {
    scenario::compare_with_saved(outcome, name_of(*saved.finding), saved.message);
  }
}

}  // namespace ranksim::fuzz
