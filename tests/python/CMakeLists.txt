# The part of the backend that needs no torch is tested in every build.
if(NOT TARGET regloo_python_core)
  add_subdirectory(${PROJECT_SOURCE_DIR}/python/core python_core)
endif()
regloo_add_tests(python_core_tests
  core/buffer_cache_test.cc
  core/members_test.cc
  core/private_file_test.cc
  core/region_test.cc
  core/scheduler_test.cc
  core/start_queue_test.cc
)
target_link_libraries(python_core_tests PRIVATE regloo_python_core test_ranks)

# The package. Each test is a job of several ranks, which keeps the machine busy.
foreach(test Package Arrays.test_calls Arrays.test_example Arrays.test_on_a_gpu
             Torchrun.test_operations Torchrun.test_training Torchrun.test_restart
             Torchrun.test_as_gloo Torchrun.test_without_shell Torchrun.test_two_hosts
             Torchrun.test_compression)
  add_test(NAME Python.${test}
           COMMAND "${regloo_python}" ${CMAKE_CURRENT_SOURCE_DIR}/test_backend.py ${test})
  set_tests_properties(Python.${test} PROPERTIES
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin PROCESSORS 2 TIMEOUT 600 COST 60
    SKIP_REGULAR_EXPRESSION "OK \\(skipped=1\\)" DISABLED $<NOT:$<TARGET_EXISTS:regloo_torch>>)
endforeach()

add_test(NAME Python.Frameworks COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-frameworks --light)
set_tests_properties(Python.Frameworks PROPERTIES
  ENVIRONMENT "PYTHON=${regloo_python};PYTHONPATH=${PROJECT_BINARY_DIR}/python"
  PROCESSORS 2 TIMEOUT 600 COST 40 SKIP_RETURN_CODE 77 DISABLED $<NOT:$<TARGET_EXISTS:regloo_torch>>)
