regloo_add_tests(api_tests
  classes_test.cc
  functions_test.cc
  trainer_test.cc
)
target_link_libraries(api_tests PRIVATE test_ranks)
