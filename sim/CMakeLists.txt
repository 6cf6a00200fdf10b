# Only the fiber host, at the end, needs Boost. The Python module does without it.
ranksim_add_library(
  core
  model/agreement.cpp
  model/allowances.cpp
  model/call.cpp
  model/diagnose.cpp
  model/elements.cpp
  model/faults.cpp
  model/kernels.cpp
  model/key_watch.cpp
  model/lanes.cpp
  model/mailbox.cpp
  model/matching.cpp
  model/mismatches.cpp
  model/names.cpp
  model/partings.cpp
  model/pending_buffers.cpp
  model/queues.cpp
  model/rank_text.cpp
  model/reduce.cpp
  model/rounding.cpp
  model/sides.cpp
  model/streams.cpp
  model/swap_watch.cpp
  model/transfer.cpp
  model/validate.cpp
  model/waits.cpp
  model/world.cpp
  report/case_text.cpp
  report/html.cpp
  report/json.cpp
  report/junit.cpp
  report/printable.cpp
  report/sources.cpp
  report/stacks.cpp
  report/table.cpp
  report/text.cpp
  report/timeline.cpp
  report/validation.cpp
  scenario/advice.cpp
  scenario/batch.cpp
  scenario/case.cpp
  scenario/case_fit.cpp
  scenario/case_read.cpp
  scenario/case_write.cpp
  scenario/comm.cpp
  scenario/compare.cpp
  scenario/comparison.cpp
  scenario/declaration.cpp
  scenario/endings.cpp
  scenario/evaluate.cpp
  scenario/example.cpp
  scenario/feed.cpp
  scenario/files.cpp
  scenario/grid.cpp
  scenario/host.cpp
  scenario/json_text.cpp
  scenario/judgement.cpp
  scenario/limits.cpp
  scenario/promotion.cpp
  scenario/report_files.cpp
  scenario/reruns.cpp
  scenario/registry.cpp
  scenario/rounding_gauge.cpp
  scenario/scalar.cpp
  scenario/scenario.cpp
  scenario/spelling.cpp
  scenario/spread.cpp
  scenario/tape.cpp
  scenario/tensor.cpp
  scenario/values.cpp)
target_include_directories(ranksim_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
ranksim_use_headers(ranksim_core nlohmann_json::nlohmann_json)

# The reductions vectorise only when the compiler may work out both sides of a select. Outside
# loops, vectors only join loads of fields that were just stored one by one, which stalls.
target_compile_options(ranksim_core PRIVATE -fno-trapping-math -fno-tree-slp-vectorize)

# Optimising under the sanitizers is slow, and pays only here.
target_compile_options(ranksim_core PRIVATE $<$<CONFIG:Asan>:-O1>)

ranksim_add_library(
  process
  process/client.cpp
  process/explain.cpp
  process/gathering.cpp
  process/host.cpp
  process/mirror.cpp
  process/relay.cpp
  process/server.cpp
  process/shared_store.cpp
  process/socket.cpp
  process/spin_watch.cpp
  process/tensor_service.cpp
  process/threads.cpp
  process/torchrun.cpp
  process/turns.cpp)
target_link_libraries(ranksim_process PUBLIC ranksim_core)
if(SKBUILD)
  return()
endif()

add_subdirectory(standin)
add_subdirectory(program)

ranksim_add_library(
  ranksim
  fiber/crash.cpp
  fiber/host.cpp
  fiber/pool.cpp
  fiber/run.cpp
  fiber/sentry.cpp
  fiber/stacks.cpp
  fiber/supervisor.cpp)
target_link_libraries(ranksim_ranksim PUBLIC ranksim_core PRIVATE Boost::fiber Boost::context
                                                                  Threads::Threads)

# Without probes, a rank's large frame could jump over the guard below its stack.
target_compile_options(ranksim_ranksim PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-fstack-clash-protection>)
