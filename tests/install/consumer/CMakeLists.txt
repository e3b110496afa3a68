cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 14)
add_executable(consumer consumer.cc)

if(ROUTE STREQUAL "regloo")
  find_package(regloo 0.1 REQUIRED)
  target_link_libraries(consumer PRIVATE regloo::regloo)
elseif(ROUTE STREQUAL "Gloo")
  find_package(Gloo 0.5 REQUIRED)
  if(NOT EXISTS ${GLOO_INCLUDE_DIRS}/gloo/config.h OR NOT GLOO_LIBRARIES STREQUAL "gloo"
     OR NOT GLOO_VERSION STREQUAL "${GLOO_VERSION_MAJOR}.${GLOO_VERSION_MINOR}.${GLOO_VERSION_PATCH}")
    message(FATAL_ERROR "Gloo's variables are wrong")
  endif()
  target_link_libraries(consumer PRIVATE gloo)
else()
  # As Horovod does it.
  add_subdirectory(../../.. regloo)
  target_compile_definitions(gloo PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
  target_compile_definitions(consumer PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
  target_link_libraries(consumer PRIVATE gloo)
endif()
