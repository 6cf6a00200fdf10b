# The stand-ins need no CUDA. They are loaded into programs that may have no sanitizer.

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS nccl.cpp cudart_unmodelled.txt nccl_unmodelled.txt)
foreach(library cudart nccl)
  file(STRINGS ${library}_unmodelled.txt lines REGEX "^[^#]")
  string(REGEX MATCHALL "[A-Za-z0-9_]+" ${library}_unmodelled "${lines}")
endforeach()

# ranksim_add_standin(<name> <file name> SOURCES <source>... UNMODELLED <function>...)
function(ranksim_add_standin name file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;UNMODELLED")
  set(target ranksim_${name})
  add_library(${target} SHARED ${arg_SOURCES} unmodelled.cpp)
  string(REGEX REPLACE "([^;]+);?" "RANKSIM_UNMODELLED(\\1)\n" stubs "${arg_UNMODELLED}")
  file(CONFIGURE OUTPUT ${name}/unmodelled.inc CONTENT "${stubs}")
  ranksim_configure_target(${target})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name} ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} PREFIX "" SUFFIX "" CXX_VISIBILITY_PRESET hidden
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)
endfunction()

# For PyTorch, which opens the driver by this name. With no symbol versions it fits CUDA 12 and 13.
if(SKBUILD OR nanobind_DIR)
  set(unmodelled ${cudart_unmodelled} ${nccl_unmodelled})
  list(REMOVE_ITEM unmodelled cudaGetDriverEntryPoint cudaGetDriverEntryPointByVersion)
  ranksim_add_standin(driver libcuda.so.1 UNMODELLED ${unmodelled}
                      SOURCES cudart.cpp driver.cpp kernels.cpp nccl.cpp link.cpp local_link.cpp)
endif()
if(SKBUILD)
  install(TARGETS ranksim_driver LIBRARY DESTINATION ranksim/standins COMPONENT python)
  return()
endif()

# For `ranksim exec`.
ranksim_add_standin(cudart libcudart.so.13 UNMODELLED ${cudart_unmodelled}
                    SOURCES cudart.cpp kernels.cpp link.cpp server_link.cpp ../../server/client.cpp ../../../os/socket.cpp)
target_link_libraries(ranksim_cudart PRIVATE Threads::Threads)
target_link_options(ranksim_cudart PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cudart.map)

ranksim_add_standin(nccl libnccl.so.2 SOURCES nccl.cpp UNMODELLED ${nccl_unmodelled})
target_link_libraries(ranksim_nccl PRIVATE ranksim_cudart)

# NCCL exports each function a second time, with a p before its name, for profilers.
file(STRINGS nccl.cpp modelled REGEX "^RANKSIM_EXPORT")
string(REGEX MATCHALL "nccl[A-Za-z]+" modelled "${modelled}")
foreach(name IN LISTS modelled nccl_unmodelled)
  target_link_options(ranksim_nccl PRIVATE LINKER:--defsym=p${name}=${name})
endforeach()
