if(NOT REGLOO_INSTALL)
  return()
endif()

set(flags ${CMAKE_CXX_FLAGS})
if(REGLOO_SANITIZE)
  string(APPEND flags " -fsanitize=${REGLOO_SANITIZE}")
endif()
set(cuda_include "")
set(cuda_root "")
if(regloo_has_cuda)
  string(JOIN ":" cuda_include ${CUDAToolkit_INCLUDE_DIRS})
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH cuda_root)
endif()
set(environment
  "CUDA_INCLUDE=${cuda_include}" "CUDAToolkit_ROOT=${cuda_root}"
  "CXX=${CMAKE_CXX_COMPILER}" "CXXFLAGS=${flags}" "CMAKE=${CMAKE_COMMAND}"
  "CPACK=${CMAKE_CPACK_COMMAND}" "CTEST=${CMAKE_CTEST_COMMAND}"
  "VERSION=${PROJECT_VERSION}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
  "CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}"
  "BUILD_DIR=${PROJECT_BINARY_DIR}" "LIBDIR=${CMAKE_INSTALL_LIBDIR}")

# Runs one function of checks.py. A further argument is a condition without which it is reported
# as not run.
function(add_install_check name)
  add_test(NAME Install.${name}
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/checks.py ${name})
  set_tests_properties(Install.${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600
                       SKIP_RETURN_CODE 77)
  if(name STREQUAL "install")
    set_tests_properties(Install.${name} PROPERTIES FIXTURES_SETUP installed)
  else()
    set_tests_properties(Install.${name} PROPERTIES FIXTURES_REQUIRED installed)
  endif()
  if(ARGC GREATER 1 AND NOT ${ARGV1})
    set_tests_properties(Install.${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

add_install_check(install)
add_install_check(includes)
add_install_check(headers)
set_tests_properties(Install.headers PROPERTIES COST 60)  # Long, so it must not start last.
add_install_check(idioms)
add_install_check(own_names)
add_install_check(c)
add_install_check(exports BUILD_SHARED_LIBS)
add_install_check(pkg_config)
add_install_check(find_package)
add_install_check(beside_gloo)
add_install_check(gloo_names REGLOO_INSTALL_AS_GLOO)
add_install_check(subdirectory)
add_install_check(deb)
add_install_check(command REGLOO_BUILD_TOOLS)
add_install_check(examples REGLOO_BUILD_TOOLS)
