ranksim_add_library(
  main
  arguments.cpp
  commands.cpp
  entry.cpp
  main.cpp
  output.cpp
  report_guard.cpp
  validate.cpp)
target_link_libraries(ranksim_main PUBLIC ranksim::ranksim PRIVATE ranksim_program ranksim_real)
target_compile_definitions(ranksim_main PRIVATE RANKSIM_VERSION="${PROJECT_VERSION}")
ranksim_use_headers(ranksim_main CLI11::CLI11)
set_source_files_properties(entry.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
