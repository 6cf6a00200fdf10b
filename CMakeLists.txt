cmake_minimum_required(VERSION 3.21)
project(
  ranksim
  VERSION 0.1.0
  DESCRIPTION "A deterministic simulator and fuzzer for multi-rank code"
  LANGUAGES CXX)

option(RANKSIM_BUILD_RUNNER "Build the runner with the bundled scenarios" ${PROJECT_IS_TOP_LEVEL})
option(RANKSIM_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RANKSIM_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(RANKSIM_BUILD_FUZZERS "Build the libFuzzer targets with the tests; needs clang" OFF)
option(RANKSIM_USE_GLOO "Build the Gloo back end, if Gloo is found" ON)
option(RANKSIM_USE_NCCL "Build the NCCL back end, if CUDA and NCCL are found" ON)
option(RANKSIM_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(RANKSIM_WERROR "Make warnings errors" OFF)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "ranksim needs Linux. On another system, use a container or WSL.")
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/RanksimFuzzer.cmake)
include(cmake/Targets.cmake)

add_subdirectory(sim)
add_subdirectory(fuzz)
if(SKBUILD)
  add_subdirectory(python/module)
  return()
endif()
add_subdirectory(real)
add_subdirectory(cli)
if(RANKSIM_BUILD_RUNNER OR RANKSIM_BUILD_TESTS OR RANKSIM_BUILD_BENCHMARKS)
  add_subdirectory(scenarios)
endif()
if(RANKSIM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(RANKSIM_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(nanobind_DIR) # for clang-tidy; pip is the way to build the module
  add_subdirectory(python/module)
endif()
if(RANKSIM_INSTALL)
  include(cmake/Install.cmake)
endif()

include(cmake/Summary.cmake)
