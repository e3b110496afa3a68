add_library(test_ranks STATIC choppy_transport.cc exercise.cc flow.cc hosts.cc random_calls.cc
            ranks.cc wiring.cc ../kernels/reference.cc)
regloo_configure(test_ranks)
set_source_files_properties(exercise.cc flow.cc random_calls.cc ../kernels/reference.cc
                            PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(test_ranks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_ranks PUBLIC GTest::gtest)
