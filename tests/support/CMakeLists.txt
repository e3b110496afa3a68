add_library(test_ranks STATIC choppy_transport.cc hosts.cc ranks.cc)
regloo_configure(test_ranks)
target_include_directories(test_ranks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_ranks PUBLIC GTest::gtest)
