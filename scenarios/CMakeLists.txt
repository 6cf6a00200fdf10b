# Objects and not an archive: nothing refers to a scenario, so a linker would leave it out.
add_library(
  ranksim_scenarios OBJECT
  all_reduce_loop.cpp
  async_reuse.cpp
  crossed_groups.cpp
  empty_rank_raises.cpp
  empty_rank_shape.cpp
  empty_rank_sum.cpp
  fp16_overflow.cpp
  mean_dtype.cpp
  mean_of_means.cpp
  rng_desync.cpp
  root_only_result.cpp
  sampler_padding.cpp
  send_cycle.cpp
  send_recv_dtype.cpp
  swapped_metrics.cpp
  uneven_steps.cpp)
ranksim_configure_target(ranksim_scenarios)
target_link_libraries(ranksim_scenarios PUBLIC ranksim::ranksim)

add_executable(ranksim_runner)
target_link_libraries(ranksim_runner PRIVATE ranksim_scenarios ranksim::main)
set_target_properties(ranksim_runner PROPERTIES OUTPUT_NAME ranksim RUNTIME_OUTPUT_DIRECTORY
                                                                    ${PROJECT_BINARY_DIR})
