target_sources(regloo_objects PRIVATE boundary.cc calls.cc contexts.cc)
set_source_files_properties(boundary.cc TARGET_DIRECTORY regloo_objects PROPERTIES
                            COMPILE_DEFINITIONS REGLOO_VERSION="${PROJECT_VERSION}"
                            SKIP_PRECOMPILE_HEADERS ON)
