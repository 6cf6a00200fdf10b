ranksim_add_library(
  program
  address_space.cpp
  children.cpp
  communicators.cpp
  cuda_steps.cpp
  hangs.cpp
  host.cpp
  launches.cpp
  machine.cpp
  standins.cpp
  symbols.cpp)
target_link_libraries(ranksim_program PUBLIC ranksim_process)
target_compile_definitions(
  ranksim_program
  PRIVATE RANKSIM_STANDINS_BUILT="${PROJECT_BINARY_DIR}/standins"
          RANKSIM_STANDINS_INSTALLED="${CMAKE_INSTALL_LIBDIR}/ranksim"
          RANKSIM_INSTALL_PREFIX="${CMAKE_INSTALL_PREFIX}")
add_dependencies(ranksim_program ranksim_nccl)
