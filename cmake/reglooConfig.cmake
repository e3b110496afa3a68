include(CMakeFindDependencyMacro)
find_dependency(Threads)

include("${CMAKE_CURRENT_LIST_DIR}/reglooTargets.cmake")

# An archive leaves its dependencies to the program that links it.
get_target_property(regloo_library_type regloo::regloo TYPE)
if(regloo_library_type STREQUAL STATIC_LIBRARY)
  find_dependency(OpenSSL)
endif()
unset(regloo_library_type)
