# The stand-ins need no CUDA. They are loaded into programs that may have no sanitizer.

add_library(ranksim_cudart SHARED cudart.cpp kernels.cpp link.cpp unmodelled.cpp ../../server/client.cpp
                                  ../../../os/socket.cpp)
target_link_libraries(ranksim_cudart PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(ranksim_cudart PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cudart.map)
set_target_properties(ranksim_cudart PROPERTIES OUTPUT_NAME cudart SUFFIX .so.13)

add_library(ranksim_nccl SHARED nccl.cpp unmodelled.cpp)
target_link_libraries(ranksim_nccl PRIVATE ranksim_cudart)
set_target_properties(ranksim_nccl PROPERTIES OUTPUT_NAME nccl SUFFIX .so.2)

# NCCL exports each function a second time, with a p before its name, for profilers.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS nccl.cpp)
file(STRINGS nccl.cpp modelled REGEX "^RANKSIM_EXPORT")
string(REGEX MATCHALL "nccl[A-Za-z]+" modelled "${modelled}")
file(STRINGS nccl_unmodelled.txt others REGEX "^[^#]")
string(REGEX MATCHALL "nccl[A-Za-z0-9]+" others "${others}")
foreach(name IN LISTS modelled others)
  target_link_options(ranksim_nccl PRIVATE LINKER:--defsym=p${name}=${name})
endforeach()

foreach(library cudart nccl)
  set(standin ranksim_${library})
  file(STRINGS ${library}_unmodelled.txt names REGEX "^[^#]")
  string(REGEX REPLACE "([A-Za-z0-9_]+)[ ;]*" "RANKSIM_UNMODELLED(\\1)\n" names "${names}")
  file(CONFIGURE OUTPUT ${library}/unmodelled.inc CONTENT "${names}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library}_unmodelled.txt)
  target_include_directories(${standin} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${library})
  ranksim_configure_target(${standin})
  target_include_directories(${standin} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${standin} PRIVATE -fno-sanitize=all)
  target_link_options(${standin} PRIVATE -fno-sanitize=all)
  set_target_properties(${standin} PROPERTIES CXX_VISIBILITY_PRESET hidden
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)
endforeach()
