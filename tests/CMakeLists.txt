find_package(GTest 1.11 CONFIG REQUIRED)

# One program for each folder. The folders mirror the source, file by file.
function(ranksim_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_tests ${sources})
  ranksim_configure_target(${folder}_tests)
  ranksim_use_headers(${folder}_tests fmt::fmt-header-only nlohmann_json::nlohmann_json)
  target_link_libraries(${folder}_tests PRIVATE ranksim::ranksim GTest::gmock_main ${ARGN})
  # Tests take longer to optimise than to run.
  target_compile_options(${folder}_tests PRIVATE -O0)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST TEST_PREFIX ${folder}.)
endfunction()

include(GoogleTest)
ranksim_add_tests(model)
ranksim_add_tests(scenario)
