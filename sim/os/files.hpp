#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ranksim::os {

// Makes the folder if need be, and replaces the file in one step: a reader sees the old content
// or the new, never a part. A device or a pipe is simply written to. Throws InputError.
void write_file(const std::filesystem::path& path, std::string_view content);

// A device or a pipe, or a name for one of this process's descriptors, such as /dev/stdout.
[[nodiscard]] bool is_stream(const std::filesystem::path& path);

// Throws InputError if the file cannot be read, or is longer than `most_bytes`.
[[nodiscard]] std::string read_file(const std::filesystem::path& path, std::size_t most_bytes);

// The *.json files in a folder, by name. None if there is no such folder.
[[nodiscard]] std::vector<std::filesystem::path> list_json_files(
    const std::filesystem::path& folder);

// A path as one word of a shell command, which no program takes for a flag.
[[nodiscard]] std::string shell_word(std::string path);

}  // namespace ranksim::os
