find_package(GTest REQUIRED)
include(GoogleTest)

# Optimising the tests takes longer than it saves.
add_compile_options(-O0)

if(REGLOO_PRECOMPILE)
  regloo_add_precompiled(precompiled_gmock ${regloo_standard_headers} <filesystem> <fstream>
                         <future> <random> <gmock/gmock.h>)
  target_link_libraries(precompiled_gmock PRIVATE GTest::gmock)
endif()

# One program a folder. It links the library's objects, so that it can reach hidden symbols.
function(regloo_add_tests name)
  add_executable(${name} ${ARGN})
  regloo_configure(${name})
  regloo_use_precompiled(${name} precompiled_gmock)
  # Helpers are optimised after all, as they hold the loops over every byte or element.
  set(helpers ${ARGN})
  list(FILTER helpers EXCLUDE REGEX "_test\\.cc$")
  if(helpers)
    set_source_files_properties(${helpers} PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
  endif()
  target_link_libraries(${name} PRIVATE regloo_objects GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 300)
endfunction()

# Tests are labelled with their folder: `ctest -L engine`.
foreach(folder support common algorithms kernels transport rendezvous engine api fabric fuzz guest
               chaos tools install)
  add_subdirectory(${folder})
  set_property(DIRECTORY ${folder} PROPERTY LABELS ${folder})
endforeach()
