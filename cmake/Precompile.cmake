# REGLOO_PRECOMPILE: the system headers, parsed once.

# The commonly used ones. Each addition slows the files that do not need it.
set(regloo_standard_headers <algorithm> <array> <atomic> <chrono> <condition_variable> <functional>
    <map> <memory> <mutex> <optional> <span> <sstream> <string> <thread> <unordered_map> <vector>)

# Defines a target that holds nothing but the headers, precompiled.
function(regloo_add_precompiled name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  regloo_configure(${name})
  target_precompile_headers(${name} PRIVATE ${ARGN})
endfunction()

# The target must be compiled with the options that the headers were.
function(regloo_use_precompiled target name)
  if(TARGET ${target} AND TARGET ${name})
    target_precompile_headers(${target} REUSE_FROM ${name})
    target_compile_options(${target} PRIVATE -fPIC)  # A program would otherwise get -fPIE.
  endif()
endfunction()

if(REGLOO_PRECOMPILE STREQUAL all)
  regloo_add_precompiled(precompiled_standard ${regloo_standard_headers})
endif()
