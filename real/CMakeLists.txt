ranksim_add_library(
  real
  absent.cpp
  cluster.cpp
  interrupts.cpp
  launcher.cpp
  rank.cpp
  rank_process.cpp
  record.cpp
  side_by_side.cpp
  store.cpp)
target_link_libraries(ranksim_real PUBLIC ranksim::ranksim PRIVATE Threads::Threads)

if(RANKSIM_HAS_GLOO)
  target_sources(ranksim_real PRIVATE gloo/library.cpp)
  target_include_directories(ranksim_real SYSTEM PRIVATE ${RANKSIM_GLOO_INCLUDE_DIR})
  target_link_libraries(ranksim_real PRIVATE ${RANKSIM_GLOO_LIBRARY})
  target_compile_definitions(ranksim_real PRIVATE RANKSIM_HAS_GLOO)
endif()

# Only their headers are used here. The libraries are loaded when a run asks for them.
if(RANKSIM_HAS_NCCL)
  cmake_path(GET RANKSIM_NCCL_LIBRARY PARENT_PATH nccl_folder)
  target_sources(ranksim_real PRIVATE nccl/api.cpp nccl/library.cpp nccl/staging.cpp)
  target_include_directories(ranksim_real SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
                                                         ${RANKSIM_NCCL_INCLUDE_DIR})
  target_link_libraries(ranksim_real PRIVATE ${CMAKE_DL_LIBS})
  target_compile_definitions(
    ranksim_real PRIVATE RANKSIM_HAS_NCCL RANKSIM_CUDART_FOLDER="${CUDAToolkit_LIBRARY_DIR}"
                         RANKSIM_NCCL_FOLDER="${nccl_folder}")
endif()
