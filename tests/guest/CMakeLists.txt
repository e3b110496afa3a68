# Linked statically, so that the order of static constructors and destructors is the worst.
add_executable(guest_program program.cc)
target_link_libraries(guest_program PRIVATE regloo_objects)
add_library(guest_plugin MODULE plugin.cc)
target_link_libraries(guest_plugin PRIVATE regloo)
regloo_configure(guest_program)
regloo_configure(guest_plugin)

regloo_add_tests(guest_tests
  diagnostics_test.cc
  lifetime_test.cc
  scale_test.cc
  scarcity_test.cc
  ../support/allocations.cc
)
target_link_libraries(guest_tests PRIVATE test_ranks nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(guest_tests PRIVATE
  GUEST_PROGRAM="$<TARGET_FILE:guest_program>" GUEST_PLUGIN="$<TARGET_FILE:guest_plugin>")
add_dependencies(guest_tests guest_program guest_plugin)
