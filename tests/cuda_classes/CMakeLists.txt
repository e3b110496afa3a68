if(NOT regloo_has_cuda)
  return()
endif()

regloo_add_tests(cuda_classes_tests classes_test.cc helpers_test.cc gpu.cc)
target_link_libraries(cuda_classes_tests PRIVATE test_ranks CUDA::cudart_static)
if(TARGET regloo_cli)
  target_sources(cuda_classes_tests PRIVATE bench_test.cc ../tools/shell.cc)
  target_link_libraries(cuda_classes_tests PRIVATE regloo_tools)
  target_compile_definitions(cuda_classes_tests PRIVATE
                             REGLOO_BIN_DIR="$<TARGET_FILE_DIR:regloo_cli>")
  add_dependencies(cuda_classes_tests regloo_cli)
endif()

# tests/install builds this outside the tree. Here it tells clang-tidy where CUDA's headers are.
add_executable(cuda_consumer EXCLUDE_FROM_ALL ../install/consumer/cuda_consumer.cc)
regloo_configure(cuda_consumer)
target_link_libraries(cuda_consumer PRIVATE regloo::regloo CUDA::cudart_static)
