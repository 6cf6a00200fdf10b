# Settings for every target of this project. None of them reaches a user's targets.
function(ranksim_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${ranksim_SOURCE_DIR})
  target_compile_options(
    ${target}
    PRIVATE -Wall -Wextra -Wpedantic -Wconversion $<$<BOOL:${RANKSIM_WERROR}>:-Werror>
            # In a unity build it would compare names from different files.
            $<$<NOT:$<BOOL:${CMAKE_UNITY_BUILD}>>:-Wshadow>
            # A fused multiply-add would make results depend on the processor.
            -ffp-contract=off
            # Reports then show paths within the project.
            -fmacro-prefix-map=${ranksim_SOURCE_DIR}/=)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
endfunction()

# A header-only dependency that an installed ranksim does not need.
function(ranksim_use_headers target)
  foreach(dependency IN LISTS ARGN)
    foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
      set(${property} $<TARGET_PROPERTY:${dependency},INTERFACE_${property}>)
    endforeach()
    target_include_directories(${target} SYSTEM PRIVATE ${INCLUDE_DIRECTORIES})
    target_compile_definitions(${target} PRIVATE ${COMPILE_DEFINITIONS})
  endforeach()
endfunction()

function(ranksim_add_library name)
  add_library(ranksim_${name} STATIC ${ARGN})
  ranksim_configure_target(ranksim_${name})
  ranksim_use_headers(ranksim_${name} fmt::fmt-header-only)
  set_target_properties(ranksim_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME ${name})
  target_compile_options(ranksim_${name} PRIVATE -fno-semantic-interposition)
  add_library(ranksim::${name} ALIAS ranksim_${name})
  set_property(GLOBAL APPEND PROPERTY RANKSIM_LIBRARIES ranksim_${name})
endfunction()
