add_executable(copies EXCLUDE_FROM_ALL main.cc)
regloo_configure(copies)
target_link_libraries(copies PRIVATE regloo_objects)
