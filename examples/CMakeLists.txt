# A project of its own, built against the installed package:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-examples && PATH=PREFIX/bin:$PATH ctest --test-dir build-examples
cmake_minimum_required(VERSION 3.22)
project(regloo_examples LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 14)
find_package(regloo REQUIRED)
enable_testing()

foreach(example first classic custom_algorithm custom_transport trainer)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE regloo::regloo)

  set(command $<TARGET_FILE:${example}>)
  if(example STREQUAL "classic")
    list(PREPEND command sh -c [[exec "$0" "$RANK" "$WORLD_SIZE" "${REGLOO_STORE#file://}"]])
  endif()
  add_test(NAME ${example} COMMAND regloo run -n 4 -- ${command})
  set_tests_properties(${example} PROPERTIES TIMEOUT 120)
endforeach()
