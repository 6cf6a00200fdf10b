# The stand-ins need no CUDA. They are loaded into programs that may have no sanitizer.

file(STRINGS unmodelled.txt names REGEX "^[^#]")
string(REGEX REPLACE "([A-Za-z0-9_]+)[ ;]*" "RANKSIM_UNMODELLED(\\1)\n" names "${names}")
file(CONFIGURE OUTPUT unmodelled.inc CONTENT "${names}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS unmodelled.txt)

add_library(ranksim_cudart SHARED cudart.cpp kernels.cpp link.cpp unmodelled.cpp ../process/client.cpp
                                  ../process/socket.cpp)
target_include_directories(ranksim_cudart PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ranksim_cudart PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(ranksim_cudart PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cudart.map)
set_target_properties(ranksim_cudart PROPERTIES OUTPUT_NAME cudart SUFFIX .so.13)

add_library(ranksim_nccl SHARED nccl.cpp)
target_link_libraries(ranksim_nccl PRIVATE ranksim_cudart)
set_target_properties(ranksim_nccl PROPERTIES OUTPUT_NAME nccl SUFFIX .so.2)

foreach(standin ranksim_cudart ranksim_nccl)
  ranksim_configure_target(${standin})
  target_include_directories(${standin} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${standin} PRIVATE -fno-sanitize=all)
  target_link_options(${standin} PRIVATE -fno-sanitize=all)
  set_target_properties(${standin} PROPERTIES CXX_VISIBILITY_PRESET hidden
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)
endforeach()
