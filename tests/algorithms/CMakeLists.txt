set(models checker.cc checker_memory.cc checker_order.cc simulator.cc)
list(TRANSFORM models PREPEND ${PROJECT_SOURCE_DIR}/algorithms/verify/)
regloo_add_tests(algorithms_tests ${models} ../support/allocations.cc
  allocation_test.cc checker_test.cc correctness_test.cc costs_test.cc links_test.cc plan_test.cc
  rounding_test.cc scenario.cc)
