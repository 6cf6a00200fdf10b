# Each library is looked for on the system first. The small ones fall back on a pinned download.

include(FetchContent)

macro(ranksim_find_or_fetch package version target repository tag)
  if(NOT TARGET ${target})
    find_package(${package} ${version} CONFIG QUIET)
  endif()
  if(NOT TARGET ${target})
    message(STATUS "ranksim: ${package} ${version} or later is not installed; fetching ${tag}")
    FetchContent_Declare(${package} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW TRUE)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

ranksim_find_or_fetch(fmt 8 fmt::fmt-header-only https://github.com/fmtlib/fmt.git 10.2.1)
ranksim_find_or_fetch(nlohmann_json 3.10 nlohmann_json::nlohmann_json
                      https://github.com/nlohmann/json.git v3.11.3)
ranksim_find_or_fetch(CLI11 2.1 CLI11::CLI11 https://github.com/CLIUtils/CLI11.git v2.4.2)

find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG QUIET COMPONENTS fiber context)
if(NOT TARGET Boost::fiber)
  message(FATAL_ERROR "ranksim needs Boost.Fiber 1.74 or later: libboost-fiber-dev on Debian and "
                      "Ubuntu, boost-devel on Fedora, libboost-devel on conda-forge.")
endif()
