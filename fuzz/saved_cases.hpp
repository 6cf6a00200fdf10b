#pragma once

#include <string>
#include <vector>

#include "fuzz/subject.hpp"
#include "ranksim/check.hpp"
#include "sim/scenario/case_file.hpp"

namespace ranksim::fuzz {

struct SavedInput {
  std::string file;
  scenario::Case input;
};

// The scenario's cases in `options.out` whose rank count is in range, in the order of their names.
// Throws InputError if one is broken. A broken file that may be another scenario's gets a notice.
[[nodiscard]] std::vector<SavedInput> find_saved_cases(const detail::ScenarioSpec& spec,
                                                       const CheckOptions& options,
                                                       std::vector<std::string>& notices);

// Returns the file's path. Throws InputError.
std::string save_case(const std::string& folder, const Subject& subject,
                      const scenario::Case& input, const Finding& finding);

// Adds the saved case to the outcome of running it, and says so if its finding is gone or has
// changed.
void note_replay(Outcome& outcome, const detail::ScenarioSpec& spec,
                 const scenario::CaseFile& saved);

}  // namespace ranksim::fuzz
