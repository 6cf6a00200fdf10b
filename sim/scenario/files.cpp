#include "sim/scenario/files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "ranksim/error.hpp"

namespace ranksim::scenario {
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
  static std::atomic<unsigned> written{0};
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) return error;
  const fs::path draft =
      path.parent_path() / fmt::format(".ranksim-{}-{}.tmp", getpid(), written++);
  error = write_whole(draft, "wb", content);
  if (!error) fs::rename(draft, path, error);
  if (std::error_code ignored; error) fs::remove(draft, ignored);
  return error;
}

}  // namespace

void write_file(const fs::path& path, std::string_view content) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    error = replace_file(path, content);
  } else {
    // A link may be /dev/stdout, which must not lose what was already printed.
    const bool stream = path.native().starts_with("/dev/") || path.native().starts_with("/proc/");
    error = write_whole(path, stream ? "ab" : "wb", content);
  }
  if (error) throw InputError(fmt::format("cannot write {}: {}", path.string(), error.message()));
}

}  // namespace ranksim::scenario
