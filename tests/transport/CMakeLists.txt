regloo_add_tests(transport_tests
  conformance_test.cc
  network_test.cc
  shm_test.cc
  striped_test.cc
  tcp_test.cc
  tls_test.cc
)
target_link_libraries(transport_tests PRIVATE test_ranks)
