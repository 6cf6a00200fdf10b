find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS client.cpp heap.cpp judge.cpp module.cpp outcome.cpp
                    search.cpp server.cpp set_order.cpp)
ranksim_configure_target(_core)
ranksim_use_headers(_core fmt::fmt-header-only)
target_link_libraries(_core PRIVATE ranksim_process)
target_compile_definitions(_core PRIVATE RANKSIM_VERSION="${PROJECT_VERSION}")
if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION ranksim COMPONENT python)
endif()
