# A user's libFuzzer target, against the installed library. compare.py builds it.
cmake_minimum_required(VERSION 3.21)
project(ranksim_bench_fuzzer LANGUAGES CXX)

find_package(ranksim REQUIRED)
ranksim_add_fuzzer(fuzzer SCENARIO mean_of_means FIXED SOURCES ../../scenarios/mean_of_means.cpp)
