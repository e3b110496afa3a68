# A project of its own, built against the installed package:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-examples && PATH=PREFIX/bin:$PATH ctest --test-dir build-examples
cmake_minimum_required(VERSION 3.22)
project(regloo_examples LANGUAGES C CXX)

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

add_executable(first_c first.c)
set_target_properties(first_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(first_c PRIVATE regloo::regloo)
add_test(NAME first_c COMMAND regloo run -n 4 -- $<TARGET_FILE:first_c>)

add_executable(elastic_trainer elastic_trainer.cc)
target_link_libraries(elastic_trainer PRIVATE regloo::regloo)
add_test(NAME elastic_trainer
         COMMAND regloo run -n 4 --restart 2 -- $<TARGET_FILE:elastic_trainer>)
set_tests_properties(elastic_trainer PROPERTIES
  TIMEOUT 120 PASS_REGULAR_EXPRESSION "former ranks 1 2 3.*new.*all 4 ranks match")

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_STANDARD 14)
  enable_language(CUDA)
  add_executable(cuda_trainer cuda_trainer.cu)
  target_link_libraries(cuda_trainer PRIVATE regloo::regloo)
  set_target_properties(cuda_trainer PROPERTIES LINKER_LANGUAGE CXX)  # So that CXXFLAGS apply.
  add_test(NAME cuda_trainer COMMAND regloo run -n 2 -- $<TARGET_FILE:cuda_trainer>)
  set_tests_properties(cuda_trainer PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
endif()
