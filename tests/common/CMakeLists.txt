regloo_add_tests(common_tests
  logging_test.cc
  utilities_test.cc
)
