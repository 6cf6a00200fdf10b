# These join the libraries of sim/, so that a user links one target.
target_sources(ranksim_core PRIVATE program.cpp program_run.cpp)
