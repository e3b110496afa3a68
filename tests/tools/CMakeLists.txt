if(TARGET regloo_cli)
  regloo_add_tests(tools_tests bench_test.cc pattern_test.cc quantity_test.cc run_test.cc shell.cc
                   doctor_nics_test.cc doctor_test.cc launchers_test.cc sandbox_test.cc
                   status_test.cc store_test.cc)
  target_link_libraries(tools_tests PRIVATE regloo_tools test_ranks)
  target_compile_definitions(tools_tests PRIVATE REGLOO_BIN_DIR="$<TARGET_FILE_DIR:regloo_cli>")
  add_dependencies(tools_tests regloo_cli)
  add_subdirectory(ranks)

  add_library(fake_cuda MODULE fake_cuda.cc)
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
  target_compile_definitions(tools_tests PRIVATE
                             REGLOO_FAKE_CUDA_DIR="$<TARGET_FILE_DIR:fake_cuda>")
  add_dependencies(tools_tests fake_cuda)
endif()

add_test(NAME Comparison.Report
         COMMAND "${Python3_EXECUTABLE}" ${CMAKE_CURRENT_SOURCE_DIR}/comparison_test.py)
set_tests_properties(Comparison.Report PROPERTIES
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/benchmarks)
