#pragma once

#include <filesystem>
#include <string_view>

namespace ranksim::scenario {

// Makes the folder if need be, and replaces the file in one step: a reader sees the old content
// or the new, never a part. A device or a pipe is simply written to. Throws InputError.
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace ranksim::scenario
