cmake_minimum_required(VERSION 3.22)
project(regloo VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Collective communication, source compatible with Gloo")

include(GNUInstallDirs)
include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Every layer adds its sources here. The libraries and the tests are linked from these objects.
add_library(regloo_objects OBJECT)
regloo_configure(regloo_objects)
target_include_directories(regloo_objects PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(regloo_objects SYSTEM PUBLIC ${REGLOO_BOOST_INCLUDE_DIR})
target_link_libraries(regloo_objects PUBLIC Threads::Threads OpenSSL::SSL OpenSSL::Crypto)
if(REGLOO_LTO)
  # The objects hold machine code too, so that the tests link quickly.
  target_compile_options(regloo_objects PRIVATE -flto -ffat-lto-objects -fno-semantic-interposition)
  target_link_options(regloo_objects INTERFACE -fno-lto)
endif()

foreach(layer common algorithms kernels transport rendezvous engine api)
  add_subdirectory(${layer})
endforeach()

regloo_add_library(regloo)
add_library(regloo::regloo ALIAS regloo)

if(REGLOO_INSTALL)
  include(cmake/Install.cmake)
endif()
include(cmake/AsGloo.cmake)
if(REGLOO_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(REGLOO_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks/micro)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
