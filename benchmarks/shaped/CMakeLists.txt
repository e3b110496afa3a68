add_executable(shaped_predict EXCLUDE_FROM_ALL predict.cc ../../algorithms/verify/simulator.cc)
regloo_configure(shaped_predict)
regloo_use_precompiled(shaped_predict precompiled_standard)
target_link_libraries(shaped_predict PRIVATE regloo_objects)
