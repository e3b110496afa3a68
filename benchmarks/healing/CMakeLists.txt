add_executable(healing EXCLUDE_FROM_ALL main.cc)
regloo_configure(healing)
target_link_libraries(healing PRIVATE regloo)
