find_package(benchmark CONFIG REQUIRED)

add_executable(ranksim_bench calls_bench.cpp reduce_bench.cpp search_bench.cpp)
ranksim_configure_target(ranksim_bench)
target_link_libraries(ranksim_bench PRIVATE ranksim_scenarios benchmark::benchmark_main)
