add_executable(scale EXCLUDE_FROM_ALL main.cc start_up.cc ../../algorithms/verify/simulator.cc)
regloo_configure(scale)
regloo_use_precompiled(scale precompiled_standard)
target_link_libraries(scale PRIVATE regloo_objects)
