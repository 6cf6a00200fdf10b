#pragma once

#include <string>
#include <vector>

namespace ranksim::scenario {

// Throws InputError if writing the reports would replace one of the command's inputs, a saved case
// or one another. Empty names are skipped, and `inputs` may hold words that name no file.
void check_report_files(const std::vector<std::string>& reports,
                        const std::vector<std::string>& inputs);

}  // namespace ranksim::scenario
