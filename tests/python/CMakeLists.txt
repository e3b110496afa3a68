# The PyTorch backend. Each test is one torchrun job, which keeps the machine busy.
foreach(test Package Torchrun.test_operations Torchrun.test_training Torchrun.test_restart
             Torchrun.test_two_hosts)
  add_test(NAME Python.${test}
           COMMAND "${regloo_torch_python}" ${CMAKE_CURRENT_SOURCE_DIR}/test_backend.py ${test})
  set_tests_properties(Python.${test} PROPERTIES
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python PROCESSORS 2 TIMEOUT 600 COST 60
    SKIP_REGULAR_EXPRESSION "OK \\(skipped=1\\)" DISABLED $<NOT:$<TARGET_EXISTS:regloo_torch>>)
endforeach()
