regloo_add_tests(engine_tests
  admission_test.cc
  allreduce_test.cc
  deadline_test.cc
  diagnosis_test.cc
  failure_test.cc
  handshake_test.cc
  link_choice_test.cc
  meeting_test.cc
  network_fault_test.cc
  resources_test.cc
  roster_test.cc
  shrink_test.cc
  ../support/allocations.cc
)
target_link_libraries(engine_tests PRIVATE test_ranks)
