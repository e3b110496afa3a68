regloo_add_tests(fabric_tests
  pool_test.cc
  stream_test.cc
)
target_link_libraries(fabric_tests PRIVATE test_ranks)
if(regloo_has_ibverbs)
  target_sources(fabric_tests PRIVATE ibverbs_shim.cc ibverbs_test.cc)
endif()
