regloo_add_tests(api_tests
  functions_test.cc
)
target_link_libraries(api_tests PRIVATE test_ranks)
