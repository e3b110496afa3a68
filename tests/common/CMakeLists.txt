regloo_add_tests(common_tests
  cpu_quota_test.cc
  list_test.cc
  logging_test.cc
  proof_test.cc
  settings_test.cc
  utilities_test.cc
)
set_source_files_properties(settings_test.cc PROPERTIES
  COMPILE_DEFINITIONS REGLOO_SETTINGS_MANUAL="${PROJECT_SOURCE_DIR}/docs/settings.md")
