# REGLOO_MERGE: the sources of a folder, compiled together so that their headers are parsed once.

# Sources with options of their own stay apart.
function(regloo_merge_sources target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(LENGTH sources count)
  if(count LESS 2)
    return()
  endif()
  get_target_property(base ${target} SOURCE_DIR)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${base} NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
  endforeach()
  set(launcher ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/compile_merged.py
      ${CMAKE_CXX_COMPILER_LAUNCHER})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                        CXX_COMPILER_LAUNCHER "${launcher}")
  # GCC takes a source that is included for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

function(regloo_merge_targets_under directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    regloo_merge_sources(${target})
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    regloo_merge_targets_under(${child})
  endforeach()
endfunction()

# Optimising instrumented code more than doubles the time to compile it. Few bytes pass through
# these folders.
function(regloo_leave_unoptimised target)
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(base ${target} BINARY_DIR)
  foreach(folder IN LISTS ARGN)
    set_source_files_properties(${base}/CMakeFiles/${target}.dir/Unity/unity_${folder}_cxx.cxx
      TARGET_DIRECTORY ${target} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
endfunction()

if(REGLOO_MERGE STREQUAL all AND REGLOO_SANITIZE)
  cmake_language(DEFER CALL regloo_leave_unoptimised regloo_objects api doctor compat ibverbs launcher store)
  cmake_language(DEFER CALL regloo_leave_unoptimised regloo_tools doctor run)
endif()
if(REGLOO_MERGE STREQUAL all)
  cmake_language(DEFER CALL regloo_merge_targets_under ${PROJECT_SOURCE_DIR})
elseif(REGLOO_MERGE STREQUAL tests AND regloo_build_tests)
  cmake_language(DEFER CALL regloo_merge_targets_under ${PROJECT_SOURCE_DIR}/tests)
endif()
