add_executable(growth EXCLUDE_FROM_ALL main.cc)
regloo_configure(growth)
target_link_libraries(growth PRIVATE regloo)
