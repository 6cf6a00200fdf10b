// What code from nvcc calls as it loads. Running a kernel is not modelled.

#include "sim/hosts/cuda/standin/link.hpp"

namespace ranksim::standin {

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
RANKSIM_EXPORT void __cudaGetKernel() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void __cudaLaunchKernel() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void __cudaLaunchKernel_ptsz() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void __cudaPopCallConfiguration() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void __cudaPushCallConfiguration() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void cudaLaunchCooperativeKernel() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void cudaLaunchCooperativeKernel_ptsz() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void cudaLaunchKernel() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void cudaLaunchKernelExC() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void cudaLaunchKernelExC_ptsz() { unsupported(kAdvice.kernel_launch); }
RANKSIM_EXPORT void cudaLaunchKernel_ptsz() { unsupported(kAdvice.kernel_launch); }

// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

}  // namespace ranksim::standin
