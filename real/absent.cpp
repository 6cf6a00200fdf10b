// The drivers of the back ends that this build lacks.

#include "real/library.hpp"

namespace ranksim::real {

#ifndef RANKSIM_HAS_GLOO
const Driver& gloo_driver() {
  static const Driver kDriver{
      Rules::gloo,
      []() -> std::vector<std::string> {
        throw Unavailable("this build has no Gloo back end: install libgloo-dev, and build again");
      },
      nullptr, 0};
  return kDriver;
}
#endif

#ifndef RANKSIM_HAS_NCCL
const Driver& nccl_driver() {
  static const Driver kDriver{Rules::nccl,
                              []() -> std::vector<std::string> {
                                throw Unavailable(
                                    "this build has no NCCL back end: install the CUDA toolkit and "
                                    "NCCL 2.18 or later, and build again");
                              },
                              nullptr, 0};
  return kDriver;
}
#endif

}  // namespace ranksim::real
