regloo_add_tests(fabric_tests
  pool_test.cc
  stream_test.cc
)
target_link_libraries(fabric_tests PRIVATE test_ranks)
