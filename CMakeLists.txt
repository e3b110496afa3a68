cmake_minimum_required(VERSION 3.22)
project(regloo VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Collective communication, source compatible with Gloo")

include(cmake/Options.cmake)

add_library(regloo_objects OBJECT)
regloo_configure(regloo_objects)
target_include_directories(regloo_objects PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(regloo_objects PUBLIC Threads::Threads)

foreach(layer common algorithms kernels transport rendezvous engine api)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/CMakeLists.txt)
    add_subdirectory(${layer})
  endif()
endforeach()

add_library(regloo $<TARGET_OBJECTS:regloo_objects>)
add_library(regloo::regloo ALIAS regloo)
target_include_directories(regloo PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(regloo PUBLIC Threads::Threads)

if(EXISTS ${PROJECT_SOURCE_DIR}/tools/CMakeLists.txt)
  add_subdirectory(tools)
endif()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
