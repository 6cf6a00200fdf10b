# These join the libraries of sim/, so that a user links one target. The first need no host.
target_sources(ranksim_core PRIVATE case_draw.cpp column_draw.cpp failure.cpp flag_values.cpp layouts.cpp
                                    program.cpp program_run.cpp progress.cpp rank_range.cpp row_search.cpp
                                    shrink.cpp tally.cpp)
if(SKBUILD)
  return()
endif()
target_sources(ranksim_ranksim PRIVATE campaign.cpp check.cpp conclude.cpp libfuzzer.cpp saved_cases.cpp
                                       search.cpp subject.cpp)

# In an object file of its own, so that only fuzz targets get its sanitizer defaults. It is built
# without ASan, whose padding round the counters libFuzzer would take for more of them.
set_source_files_properties(libfuzzer.cpp TARGET_DIRECTORY ranksim_ranksim
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -fno-sanitize=address)
