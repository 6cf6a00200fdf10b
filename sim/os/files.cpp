#include "sim/os/files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "ranksim/error.hpp"

namespace ranksim::os {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_whole(const fs::path& path, const char* mode, std::string_view content) {
  const File file(std::fopen(path.c_str(), mode));
  if (!file || std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
      std::fflush(file.get()) != 0) {
    return last_error();
  }
  // A pipe or a device cannot be synced, and need not be.
  return fsync(fileno(file.get())) == 0 || errno == EINVAL ? std::error_code() : last_error();
}

std::error_code replace_file(const fs::path& path, std::string_view content) {
  std::random_device random;  // a process id repeats among the machines that share a folder
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) return error;
  const fs::path draft =
      path.parent_path() / fmt::format(".ranksim-{:08x}{:08x}.tmp", random(), random());
  error = write_whole(draft, "wb", content);
  if (!error) fs::rename(draft, path, error);
  if (std::error_code ignored; error) fs::remove(draft, ignored);
  return error;
}

}  // namespace

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  const std::string& name = path.native();
  return fs::is_other(path, ignored) || name.starts_with("/dev/std") ||
         name.starts_with("/dev/fd/") || name.starts_with("/proc/");
}

void write_file(const fs::path& path, std::string_view content) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    error = replace_file(path, content);
  } else {
    // A link may be /dev/stdout, which must not lose what was already printed.
    error = write_whole(path, is_stream(path) ? "ab" : "wb", content);
  }
  if (error) throw InputError(fmt::format("cannot write {}: {}", path.string(), error.message()));
}

std::string read_file(const fs::path& path, std::size_t most_bytes) {
  const auto refuse = [&](const std::string& cause) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), cause));
  };
  const std::string too_long = fmt::format("it is past the limit of {} MiB", most_bytes >> 20);
  std::error_code no_size;
  if (fs::file_size(path, no_size) > most_bytes && !no_size) refuse(too_long);
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) refuse(last_error().message());
  std::string text;
  std::array<char, 4096> block{};
  while (const std::size_t size = std::fread(block.data(), 1, block.size(), file.get())) {
    if (text.append(block.data(), size).size() > most_bytes) refuse(too_long);
  }
  if (std::ferror(file.get()) != 0) refuse(last_error().message());
  return text;
}

std::vector<fs::path> list_json_files(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == ".json") paths.push_back(entry->path());
  }
  // By number, since torch 2.6 brings a second copy of the categories into the process.
  const bool absent = error.value() == ENOENT || error.value() == ENOTDIR;
  if (error && !absent)
    throw InputError(fmt::format("cannot read {}: {}", folder.string(), error.message()));
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string shell_word(std::string path) {
  if (path.starts_with('-')) path.insert(0, "./");
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./+,:@").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!path.empty() && std::all_of(path.begin(), path.end(), plain)) return path;
  std::string word(1, '\'');
  for (const char letter : path) letter == '\'' ? word += "'\\''" : word += letter;
  return word + '\'';
}

}  // namespace ranksim::os
