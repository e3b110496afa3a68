regloo_add_tests(rendezvous_tests
  file_store_test.cc
  launcher_test.cc
  private_directory_test.cc
  redis_store_test.cc
  store_formats_test.cc
  store_test.cc
  tcp_store_test.cc
)
target_link_libraries(rendezvous_tests PRIVATE test_ranks)

# file_store_test.cc makes these calls behave as they do on network file systems.
target_link_options(rendezvous_tests PRIVATE
                    LINKER:--wrap=link,--wrap=stat,--wrap=fopen,--wrap=opendir)
