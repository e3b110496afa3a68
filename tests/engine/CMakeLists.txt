regloo_add_tests(engine_tests
  allreduce_test.cc
)
target_link_libraries(engine_tests PRIVATE test_ranks)
