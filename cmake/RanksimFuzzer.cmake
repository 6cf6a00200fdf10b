# ranksim_add_fuzzer(<target> SCENARIO <name> [FIXED] SOURCES <file>...)
#
# Makes a libFuzzer program, under ASan and UBSan, for a scenario that the sources register.
function(ranksim_add_fuzzer target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FIXED" "SCENARIO" "SOURCES")
  if(NOT DEFINED arg_SCENARIO OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: ranksim_add_fuzzer(<target> SCENARIO <name> [FIXED] SOURCES <file>...)")
  endif()
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    message(FATAL_ERROR "${target} needs libFuzzer, and so clang: set CMAKE_CXX_COMPILER=clang++")
  endif()

  # As escapes, so that any name stays text.
  string(HEX "${arg_SCENARIO}" name)
  string(REGEX REPLACE "(..)" "\\\\x\\1" name "${name}")
  set(twin "")
  if(arg_FIXED)
    set(twin ".fixed_twin()")
  endif()
  set(entry ${CMAKE_CURRENT_BINARY_DIR}/${target}_entry.cpp)
  file(CONFIGURE OUTPUT ${entry} @ONLY CONTENT [[
#include <ranksim/libfuzzer.hpp>
RANKSIM_FUZZ_TARGET(ranksim::detail::registered_scenario("@name@")@twin@);
]])

  set(flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  add_executable(${target} ${entry} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ranksim::ranksim)
  target_compile_options(${target} PRIVATE ${flags} -g)
  target_link_options(${target} PRIVATE ${flags})
endfunction()
