add_library(test_ranks STATIC choppy_transport.cc exercise.cc flow.cc hosts.cc random_calls.cc
            ranks.cc wiring.cc ../kernels/reference.cc)
regloo_configure(test_ranks)
set_source_files_properties(exercise.cc flow.cc random_calls.cc ../kernels/reference.cc
                            PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(test_ranks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_ranks PUBLIC GTest::gtest)

# Shared, so that it comes after a sanitizer's own fopen and before that of the C library.
add_library(no_kernel_symbols SHARED no_kernel_symbols.cc)
regloo_configure(no_kernel_symbols)
target_link_libraries(no_kernel_symbols PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(test_ranks PUBLIC no_kernel_symbols)
