ranksim_add_layer(real real USES fiber server)

if(RANKSIM_HAS_GLOO)
  target_sources(ranksim_real_layer PRIVATE gloo/library.cpp)
  target_include_directories(ranksim_real_layer SYSTEM PRIVATE ${RANKSIM_GLOO_INCLUDE_DIR})
  target_compile_definitions(ranksim_real_layer PRIVATE RANKSIM_HAS_GLOO)
endif()

# Only their headers are used here. The libraries are loaded when a run asks for them.
if(RANKSIM_HAS_NCCL)
  cmake_path(GET RANKSIM_NCCL_LIBRARY PARENT_PATH nccl_folder)
  target_sources(ranksim_real_layer PRIVATE nccl/api.cpp nccl/library.cpp nccl/staging.cpp)
  target_include_directories(ranksim_real_layer SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
                                                               ${RANKSIM_NCCL_INCLUDE_DIR})
  target_compile_definitions(
    ranksim_real_layer PRIVATE RANKSIM_HAS_NCCL RANKSIM_CUDART_FOLDER="${CUDAToolkit_LIBRARY_DIR}"
                               RANKSIM_NCCL_FOLDER="${nccl_folder}")
endif()
