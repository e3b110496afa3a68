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
foreach(folder support common algorithms kernels transport rendezvous engine api rdma cuda fuzz guest
               chaos tools cuda_classes install python docs)
  add_subdirectory(${folder})
  set_property(DIRECTORY ${folder} PROPERTY LABELS ${folder})
endforeach()

# The guest takes two cores, and its tests would time out if they had to share them.
if(regloo_has_ibverbs AND regloo_has_libfabric AND NOT REGLOO_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME SoftRoce.Suites
           COMMAND ${PROJECT_SOURCE_DIR}/scripts/rdma-vm ${CMAKE_CURRENT_SOURCE_DIR}/soft_roce.sh
                   $<TARGET_FILE:transport_tests> $<TARGET_FILE:rdma_tests>
                   $<TARGET_FILE:engine_tests> $<TARGET_FILE:api_tests>
                   $<$<TARGET_EXISTS:tools_tests>:$<TARGET_FILE:tools_tests>>
           COMMAND_EXPAND_LISTS)
  # Only scripts/test installs things.
  set_tests_properties(SoftRoce.Suites PROPERTIES LABELS vm RUN_SERIAL ON SKIP_RETURN_CODE 77
                       TIMEOUT 960 ENVIRONMENT REGLOO_INSTALL_PACKAGES=0)
endif()
