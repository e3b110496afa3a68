add_executable(pingpong EXCLUDE_FROM_ALL main.cc)
regloo_configure(pingpong)
target_link_libraries(pingpong PRIVATE regloo::regloo)
