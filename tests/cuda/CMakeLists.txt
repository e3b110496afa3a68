if(NOT regloo_has_cuda)
  return()
endif()

# In a folder of its own, so that only a test which asks for it finds it.
add_library(simulated_cuda MODULE simulated_driver.cc)
regloo_configure(simulated_cuda)
set_target_properties(simulated_cuda PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY simulated)
target_link_options(simulated_cuda PRIVATE LINKER:-soname,libcuda.so.1)
target_include_directories(simulated_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(simulated_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

add_library(test_gpus STATIC gpus.cc)
regloo_configure(test_gpus)
target_include_directories(test_gpus PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(test_gpus SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(test_gpus PUBLIC test_ranks)
set_source_files_properties(gpus.cc PROPERTIES
                            COMPILE_DEFINITIONS SIMULATED_DRIVER="$<TARGET_FILE:simulated_cuda>")
add_dependencies(test_gpus simulated_cuda)

regloo_add_tests(cuda_tests
  ../support/arithmetic_cases.cc
  arithmetic_test.cc
  collectives_test.cc
  compression_test.cc
  failure_test.cc
  kernels_test.cc
  memory_test.cc
  mirror_test.cc
  queued_test.cc
)
target_link_libraries(cuda_tests PRIVATE test_gpus)

# A process reads its log level only once.
function(regloo_expect_gpu_path suite test clause)
  add_test(NAME ${suite}.PathIsLoggedWithItsReason
           COMMAND cuda_tests --gtest_filter=${suite}.${test}*/Simulated)
  set_tests_properties(${suite}.PathIsLoggedWithItsReason PROPERTIES ENVIRONMENT REGLOO_LOG=info
                       PASS_REGULAR_EXPRESSION ${clause})
endfunction()
regloo_expect_gpu_path(GpuMemory OfAnyAllocator
                       "went through the pool on the GPU, because the receiver")
regloo_expect_gpu_path(GpuMirror HasOnePool "on a copy in the shared heap, because it is small")
