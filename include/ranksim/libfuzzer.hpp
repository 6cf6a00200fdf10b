#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ranksim/ranksim.hpp"  // IWYU pragma: export

namespace ranksim::detail {

[[nodiscard]] Scenario registered_scenario(std::string_view name);

int start_fuzz_target(Scenario (*scenario)(), int* argc, char*** argv);
int fuzz_one_input(const std::uint8_t* data, std::size_t size);

}  // namespace ranksim::detail

// At global scope, once in a program built with -fsanitize=fuzzer: makes it a libFuzzer target for
// a scenario. The CMake function `ranksim_add_fuzzer` writes this line and sets the flags.
#define RANKSIM_FUZZ_TARGET(...)                                                      \
  extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {                      \
    return ::ranksim::detail::start_fuzz_target(                                      \
        []() -> ::ranksim::Scenario { return __VA_ARGS__; }, argc, argv);             \
  }                                                                                   \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    return ::ranksim::detail::fuzz_one_input(data, size);                             \
  }                                                                                   \
  static_assert(true)
