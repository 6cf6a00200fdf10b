// What code from nvcc calls as it loads. Running a kernel is not modelled.

#include "sim/hosts/cuda/standin/link.hpp"

namespace ranksim::standin {

constexpr const char* kLaunch =
    "a kernel launch. If its kernels only check results, turn that off, as -c 0 does in nccl-tests";

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)

// Their arguments are of no use here, and the caller clears them away.
RANKSIM_EXPORT void** __cudaRegisterFatBinary() {
  static void* handle = nullptr;
  return &handle;
}
RANKSIM_EXPORT void __cudaRegisterFatBinaryEnd() {}
RANKSIM_EXPORT void __cudaUnregisterFatBinary() {}
RANKSIM_EXPORT void __cudaRegisterFunction() {}
RANKSIM_EXPORT void __cudaRegisterVar() {}
RANKSIM_EXPORT void __cudaRegisterHostVar() {}
RANKSIM_EXPORT void __cudaRegisterManagedVar() {}
RANKSIM_EXPORT void __cudaRegisterUnifiedTable() {}
RANKSIM_EXPORT void __cudaGetKernel() { unsupported(kLaunch); }
RANKSIM_EXPORT void __cudaLaunchKernel() { unsupported(kLaunch); }
RANKSIM_EXPORT void __cudaLaunchKernel_ptsz() { unsupported(kLaunch); }
RANKSIM_EXPORT void __cudaPopCallConfiguration() { unsupported(kLaunch); }
RANKSIM_EXPORT void __cudaPushCallConfiguration() { unsupported(kLaunch); }
RANKSIM_EXPORT void cudaLaunchCooperativeKernel() { unsupported(kLaunch); }
RANKSIM_EXPORT void cudaLaunchCooperativeKernel_ptsz() { unsupported(kLaunch); }
RANKSIM_EXPORT void cudaLaunchKernel() { unsupported(kLaunch); }
RANKSIM_EXPORT void cudaLaunchKernelExC() { unsupported(kLaunch); }
RANKSIM_EXPORT void cudaLaunchKernelExC_ptsz() { unsupported(kLaunch); }
RANKSIM_EXPORT void cudaLaunchKernel_ptsz() { unsupported(kLaunch); }

// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

}  // namespace ranksim::standin
