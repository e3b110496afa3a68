# What the library is built with. The command, the tests and the benchmarks find their own.

find_package(Threads REQUIRED)
find_package(OpenSSL 1.1.1 REQUIRED)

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
