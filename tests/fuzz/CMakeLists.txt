set(targets formats.cc frames.cc handshake.cc packed.cc rdma.cc site.cc striped.cc)
regloo_add_tests(fuzz_tests fuzz_test.cc ${targets})

# scripts/fuzz builds this, with Clang.
add_executable(fuzzer EXCLUDE_FROM_ALL libfuzzer.cc ${targets})
regloo_configure(fuzzer)
target_compile_options(fuzzer PRIVATE -O1)
target_link_libraries(fuzzer PRIVATE regloo_objects)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      EXPORT_COMPILE_COMMANDS OFF)
