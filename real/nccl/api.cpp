#include "real/nccl/api.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <string>

#include "real/library.hpp"

namespace ranksim::real {
namespace {

// The loader's own search comes first, so that LD_LIBRARY_PATH can choose another release.
void* open_library(const std::string& name, const char* folder_at_build_time) {
  if (void* const library = dlopen(name.c_str(), RTLD_NOW)) return library;
  const std::string problem = dlerror();
  if (void* const library =
          dlopen(fmt::format("{}/{}", folder_at_build_time, name).c_str(), RTLD_NOW))
    return library;
  throw Unavailable(fmt::format(
      "{} is missing ({}): install it, or add its folder to LD_LIBRARY_PATH", name, problem));
}

template <class Function>
void find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr)
    throw Unavailable(fmt::format("the installed library lacks {}: it is too old", name));
}

Api load_api() {
  void* const cuda =
      open_library(fmt::format("libcudart.so.{}", CUDART_VERSION / 1000), RANKSIM_CUDART_FOLDER);
  void* const nccl = open_library("libnccl.so.2", RANKSIM_NCCL_FOLDER);
  Api loaded;
#define RANKSIM_FIND_IN_CUDA(name) find_function(cuda, #name, loaded.name);
#define RANKSIM_FIND_IN_NCCL(name) find_function(nccl, #name, loaded.name);
  RANKSIM_CUDA_FUNCTIONS(RANKSIM_FIND_IN_CUDA)
  RANKSIM_FIND_IN_CUDA(cudaMalloc)
  RANKSIM_FIND_IN_CUDA(cudaHostAlloc)
  RANKSIM_NCCL_FUNCTIONS(RANKSIM_FIND_IN_NCCL)
  if (loaded.ncclGetVersion(&loaded.nccl_version) != ncclSuccess)
    throw Unavailable("NCCL does not give its version");
  return loaded;
}

}  // namespace

const Api& api() {
  static const Api kApi = load_api();
  return kApi;
}

int count_gpus() {
  int count = 0;  // which a failed call leaves unwritten
  const cudaError_t result = api().cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count > 0) return count;
  if (result == cudaSuccess || result == cudaErrorNoDevice)
    throw Unavailable("this machine shows no GPU");
  if (result == cudaErrorInsufficientDriver) {
    throw Unavailable(
        fmt::format("no GPU can be used: the NVIDIA driver is missing, or too old for CUDA {}",
                    CUDART_VERSION / 1000));
  }
  throw Unavailable(fmt::format("no GPU can be used: {}", api().cudaGetErrorString(result)));
}

void check(cudaError_t result, const char* call) {
  if (result != cudaSuccess)
    throw std::runtime_error(fmt::format("{}: {}", call, api().cudaGetErrorString(result)));
}

void check(ncclResult_t result, const char* call) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const char* const detail = api().ncclGetLastError(nullptr);
  throw std::runtime_error(fmt::format("{}: {}. {}", call, api().ncclGetErrorString(result),
                                       detail == nullptr ? "" : detail));
}

}  // namespace ranksim::real
