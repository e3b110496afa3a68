# The build options. docs/building.md describes them.

# Gloo's own switch, where a build sets it, is the default of both install options.
set(install_default ${PROJECT_IS_TOP_LEVEL})
set(as_gloo_default OFF)
if(DEFINED GLOO_INSTALL)
  set(install_default ${GLOO_INSTALL})
  set(as_gloo_default ${GLOO_INSTALL})
endif()

option(REGLOO_BUILD_TOOLS "Build the regloo command" ${PROJECT_IS_TOP_LEVEL})
option(REGLOO_BUILD_BENCHMARKS "Build the micro-benchmarks" OFF)
option(REGLOO_BUILD_PYTHON "Build the Python package, for Python_EXECUTABLE" OFF)
set(REGLOO_TORCH_FOLDERS "" CACHE STRING
    "The unpacked torch packages to compile shells for, in place of the installed one")
option(REGLOO_INSTALL "Generate the install rules" ${install_default})
option(REGLOO_INSTALL_AS_GLOO "Also install under Gloo's names" ${as_gloo_default})
option(REGLOO_PLAIN_NAMESPACE "Have no inline namespace, so that Gloo's classes can be forward-declared"
       OFF)
option(REGLOO_CUDA "Build for CUDA memory if the toolkit is found" ON)
set(REGLOO_CUDA_ARCHITECTURES "75;80;90" CACHE STRING
    "The GPUs to compile for, oldest first. Newer ones compile the last on first use")
option(REGLOO_IBVERBS "Build the ibverbs transport if rdma-core's headers are found" ON)
option(REGLOO_LIBFABRIC "Build the libfabric transport if its headers are found" ON)
option(REGLOO_REDIS "Build the Redis store if hiredis is found" ON)
option(REGLOO_WERROR "Treat compiler warnings as errors" OFF)
option(REGLOO_UNITY "Compile the sources of each folder together" OFF)
set(REGLOO_PRECOMPILE "" CACHE STRING "Where to use precompiled system headers: tests or all")
set(REGLOO_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as thread or address,undefined")

if(NOT REGLOO_PRECOMPILE MATCHES "^(tests|all)?$")
  message(FATAL_ERROR "REGLOO_PRECOMPILE takes tests or all, not '${REGLOO_PRECOMPILE}'.")
endif()

set(regloo_build_tests OFF)
# Under add_subdirectory these belong to the enclosing project.
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_SHARED_LIBS "Build regloo as a shared library" ON)
  option(BUILD_TESTING "Build the tests" ON)
  set(regloo_build_tests ${BUILD_TESTING})
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

if(REGLOO_SANITIZE)
  add_compile_options(-fsanitize=${REGLOO_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${REGLOO_SANITIZE})
endif()
if(REGLOO_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-tsan)  # Boost.Asio has fences, which ThreadSanitizer ignores.
endif()

# A small call crosses many short functions in different files. Archives are left plain, as they
# may be linked by another compiler.
include(CMakeDependentOption)
cmake_dependent_option(REGLOO_LTO "Optimise the shared library at link time" ON
  "BUILD_SHARED_LIBS;CMAKE_CXX_COMPILER_ID STREQUAL GNU;NOT REGLOO_SANITIZE" OFF)
