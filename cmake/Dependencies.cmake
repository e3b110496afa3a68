# What regloo is built with. Each optional part sets its regloo_has_NAME to 0 or 1.

# Further arguments go to find_package.
macro(regloo_require package debian_package alternative)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    string(JOIN " " wanted ${package} ${ARGN})
    message(FATAL_ERROR "regloo needs ${wanted}. Install it (${debian_package} on Debian), "
                        "or pass ${alternative}.")
  endif()
endmacro()

find_package(Threads REQUIRED)
regloo_require(OpenSSL libssl-dev -DOPENSSL_ROOT_DIR=DIR 1.1.1)

# Only headers are used, so a cross build can take the host's; Boost's CMake package cannot.
find_path(REGLOO_BOOST_INCLUDE_DIR boost/asio.hpp
          HINTS ${Boost_ROOT} ${BOOST_ROOT} ENV BOOST_ROOT
          PATH_SUFFIXES include CMAKE_FIND_ROOT_PATH_BOTH
          DOC "The folder that holds boost/asio.hpp")
if(NOT REGLOO_BOOST_INCLUDE_DIR)
  message(FATAL_ERROR "regloo needs the Boost headers. Install them (libboost-dev on Debian), "
                      "or pass -DBoost_ROOT=DIR.")
endif()

# hiredis has a CMake package only from version 1.0.
set(regloo_has_redis 0)
set(regloo_redis_library "")
if(REGLOO_REDIS)
  find_path(REGLOO_HIREDIS_INCLUDE_DIR hiredis/hiredis.h
            DOC "The folder that holds hiredis/hiredis.h")
  find_library(REGLOO_HIREDIS_LIBRARY hiredis)
  if(REGLOO_HIREDIS_INCLUDE_DIR AND REGLOO_HIREDIS_LIBRARY)
    set(regloo_has_redis 1)
    set(regloo_redis_library ${REGLOO_HIREDIS_LIBRARY})
  else()
    message(STATUS "regloo: hiredis was not found, so there will be no Redis store")
  endif()
endif()

# Only their headers are needed: the libraries are loaded on first use.
function(regloo_find_fabric name header)
  string(TOUPPER ${name} upper)
  set(found 0)
  if(REGLOO_${upper})
    find_path(REGLOO_${upper}_INCLUDE_DIR ${header} DOC "The folder that holds ${header}")
    if(REGLOO_${upper}_INCLUDE_DIR)
      set(found 1)
    else()
      message(STATUS "regloo: ${header} was not found, so there will be no ${name} transport")
    endif()
  endif()
  set(regloo_has_${name} ${found} PARENT_SCOPE)
endfunction()
regloo_find_fabric(ibverbs infiniband/verbs.h)
regloo_find_fabric(libfabric rdma/fabric.h)

# Only nvcc and the driver's header are needed: the kernels are embedded, and the driver is loaded on
# first use.
set(regloo_has_cuda 0)
if(REGLOO_CUDA AND NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(regloo_has_cuda 1)
  else()
    message(STATUS "regloo: no CUDA toolkit of version 12 or later, so there will be no GPU support")
  endif()
endif()

set(regloo_private_libraries OpenSSL::SSL OpenSSL::Crypto ${regloo_redis_library} ${CMAKE_DL_LIBS})
# The macros of gloo/config.h that depend on the build.
set(regloo_features GLOO_USE_CUDA=${regloo_has_cuda} GLOO_USE_IBVERBS=${regloo_has_ibverbs}
    GLOO_USE_REDIS=${regloo_has_redis})
if(REGLOO_PLAIN_NAMESPACE)
  list(APPEND regloo_features GLOO_PLAIN_NAMESPACE=1)
endif()

if(REGLOO_BUILD_TOOLS)
  regloo_require(CLI11 libcli11-dev -DREGLOO_BUILD_TOOLS=OFF)
  regloo_require(nlohmann_json nlohmann-json3-dev -DREGLOO_BUILD_TOOLS=OFF 3)
endif()
if(regloo_build_tests)
  regloo_require(GTest "libgtest-dev and libgmock-dev" -DBUILD_TESTING=OFF)
  regloo_require(nlohmann_json nlohmann-json3-dev -DBUILD_TESTING=OFF 3)
  regloo_require(Python3 python3 -DBUILD_TESTING=OFF 3.10)
endif()
if(REGLOO_BUILD_BENCHMARKS)
  regloo_require(benchmark libbenchmark-dev -DREGLOO_BUILD_BENCHMARKS=OFF)
endif()
