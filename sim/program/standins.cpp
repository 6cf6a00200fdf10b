#include "sim/program/standins.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "ranksim/error.hpp"
#include "sim/process/device_step.hpp"

namespace ranksim::program {
namespace {

namespace fs = std::filesystem;

constexpr int kCudaRelease = 13;

// With what it held, if anything.
std::string before_variable(const std::string& text, const char* name) {
  const char* const old = std::getenv(name);
  return old == nullptr || *old == '\0' ? text : text + ":" + old;
}

// Beside a built or installed runner, or where they were put when this library was made.
fs::path find_standins() {
  std::error_code ignored;
  const fs::path own = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const fs::path& folder :
       {own / "standins", own / ".." / RANKSIM_STANDINS_INSTALLED, fs::path(RANKSIM_STANDINS_BUILT),
        fs::path(RANKSIM_INSTALL_PREFIX) / RANKSIM_STANDINS_INSTALLED}) {
    if (fs::exists(folder / "libnccl.so.2", ignored)) return folder;
  }
  throw std::runtime_error("the stand-ins for NCCL and CUDA are not installed beside this program");
}

}  // namespace

std::string locate_program(const std::string& name) {
  const bool has_folder = name.find('/') != std::string::npos;
  const char* const path = std::getenv("PATH");
  std::istringstream folders(has_folder || path == nullptr ? "." : path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path file = fs::path(folder) / name;
    if (std::error_code ignored;
        fs::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0)
      return file;
  }
  throw InputError(fmt::format("{}: no such program{}", name,
                               has_folder ? ", or it is not executable" : " on the PATH"));
}

std::optional<std::string> obstacle_in(const std::string& file) {
  std::ostringstream whole;
  whole << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string bytes = std::move(whole).str();
  const auto holds = [&](const std::string& text) {
    return bytes.find(text + '\0') != std::string::npos;
  };

  // The texts are put together here, so that this program's own file does not hold them.
  if (holds(fmt::format("CUDA driver version is {} for CUDA runtime version", "insufficient")))
    return "the CUDA runtime is linked statically, so nothing can stand in for it; link with nvcc "
           "-cudart shared, or with -lcudart, or with CMake's CUDA::cudart";
  for (const char* release : {"11.0", "12", "14"}) {
    if (holds(fmt::format("libcudart.so.{}", release)))
      return fmt::format("the program is linked with CUDA {}, and the stand-in is for CUDA {}",
                         release, kCudaRelease);
  }
  return {};
}

std::map<std::string, std::string> standin_variables(const std::string& server) {
  std::string folder = find_standins();
  if (folder.find_first_of(" :") != std::string::npos)  // which LD_PRELOAD cannot hold
    folder = fmt::format("/proc/{}/fd/{}", getpid(), open(folder.c_str(), O_PATH | O_CLOEXEC));
  return {{process::kServerVariable, server},
          {"LD_PRELOAD", before_variable(fmt::format("{0}/libcudart.so.{1}:{0}/libnccl.so.2",
                                                     folder, kCudaRelease),
                                         "LD_PRELOAD")},
          {"ASAN_OPTIONS", before_variable("verify_asan_link_order=0", "ASAN_OPTIONS")}};
}

}  // namespace ranksim::program
