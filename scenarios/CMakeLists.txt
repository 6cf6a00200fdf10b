# Objects and not an archive: nothing refers to a scenario, so a linker would leave it out.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ranksim_scenarios OBJECT ${sources})
ranksim_configure_target(ranksim_scenarios)
target_link_libraries(ranksim_scenarios PUBLIC ranksim::ranksim)

add_executable(ranksim_runner)
target_link_libraries(ranksim_runner PRIVATE ranksim_scenarios ranksim::main)
set_target_properties(ranksim_runner PROPERTIES OUTPUT_NAME ranksim RUNTIME_OUTPUT_DIRECTORY
                                                                    ${PROJECT_BINARY_DIR})
