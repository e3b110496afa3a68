regloo_add_tests(api_tests
  ../support/arithmetic_cases.cc
  arithmetic_test.cc
  c_test.cc
  classes_test.cc
  connect_test.cc
  context_test.cc
  functions_test.cc
  gloo_habits_test.cc
  messages_test.cc
  pair_test.cc
  random_collectives_test.cc
  shared_buffer_test.cc
  trainer_test.cc
  work_test.cc
)
target_link_libraries(api_tests PRIVATE test_ranks)
