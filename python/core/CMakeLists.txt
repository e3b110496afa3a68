# What the backend does that needs neither torch nor Python. The tests link it too.
add_library(regloo_python_core STATIC EXCLUDE_FROM_ALL
  completer.cc
  group.cc
  members.cc
  operation.cc
  private_file.cc
  region.cc
  scheduler.cc
  start_queue.cc)
regloo_configure(regloo_python_core)
target_include_directories(regloo_python_core PUBLIC ${PROJECT_SOURCE_DIR})
set_target_properties(regloo_python_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
