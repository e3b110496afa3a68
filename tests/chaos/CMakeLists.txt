add_executable(chaos growing.cc judge.cc main.cc player.cc scenario.cc ../support/allocations.cc)
regloo_configure(chaos)
target_compile_options(chaos PRIVATE -O1)
target_link_libraries(chaos PRIVATE regloo_objects test_ranks)

add_test(NAME Chaos.ShortRun COMMAND chaos --trials 48 --seed 1 --jobs 16)
# A starved rank cannot be told from a stopped one.
set_tests_properties(Chaos.ShortRun PROPERTIES TIMEOUT 300 RUN_SERIAL ON)
