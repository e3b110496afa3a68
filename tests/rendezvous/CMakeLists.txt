regloo_add_tests(rendezvous_tests
  file_store_test.cc
  store_test.cc
)

# file_store_test.cc makes link() fail as it does on network file systems.
target_link_options(rendezvous_tests PRIVATE LINKER:--wrap=link)
