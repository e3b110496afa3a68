regloo_add_tests(rdma_tests
  affinity_test.cc
  pool_test.cc
  reads_test.cc
  stream_test.cc
)
target_link_libraries(rdma_tests PRIVATE test_ranks)
# The two have many names in common.
set_source_files_properties(ibverbs_shim.cc libfabric_shim.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(regloo_has_ibverbs)
  target_sources(rdma_tests PRIVATE ibverbs_ports_test.cc ibverbs_shim.cc ibverbs_test.cc)
endif()
if(regloo_has_libfabric)
  target_sources(rdma_tests PRIVATE libfabric_shim.cc libfabric_test.cc)
  target_include_directories(rdma_tests SYSTEM PRIVATE ${REGLOO_LIBFABRIC_INCLUDE_DIR})
  if(REGLOO_SANITIZE MATCHES address)
    add_test(NAME Libfabric.LeaksNothing COMMAND rdma_tests --gtest_filter=LibfabricRail.*)
    set_tests_properties(Libfabric.LeaksNothing PROPERTIES ENVIRONMENT LSAN_OPTIONS=detect_leaks=1)
  endif()
endif()
if(regloo_has_ibverbs AND regloo_has_libfabric)
  target_sources(rdma_tests PRIVATE gpu_probe_test.cc)
  if(regloo_has_cuda)
    target_sources(rdma_tests PRIVATE gpu_direct_test.cc)
    target_link_libraries(rdma_tests PRIVATE test_gpus)
  endif()
endif()
if(regloo_has_libfabric AND REGLOO_BUILD_TOOLS AND NOT CMAKE_CROSSCOMPILING)
  foreach(release 1.22 2)
    add_test(NAME Libfabric.RunsWithRelease${release}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/libfabric_release.sh $<TARGET_FILE:regloo_cli>
                     ${release})
    set_tests_properties(Libfabric.RunsWithRelease${release} PROPERTIES SKIP_RETURN_CODE 77
                         TIMEOUT 300)
  endforeach()
endif()
