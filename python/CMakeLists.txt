# The Python package. It is assembled in python/ of the build folder, and installed by pip.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

set(regloo_python ${Python_EXECUTABLE} PARENT_SCOPE)  # For the tests.
set(package ${CMAKE_CURRENT_BINARY_DIR}/regloo)

# Sets `found` to the list that building/headers.py prints.
function(regloo_find_headers)
  execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/building/headers.py ${ARGN}
                  OUTPUT_VARIABLE output ERROR_VARIABLE problem RESULT_VARIABLE status
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${problem}")
  endif()
  set(found "${output}" PARENT_SCOPE)
endfunction()

# A module is one translation unit, as nearly all the time goes to others' headers. It exports only
# its entry point.
function(regloo_add_module name folder)
  Python_add_library(${name} MODULE WITH_SOABI ${ARGN})
  regloo_configure(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  file(CONFIGURE OUTPUT ${name}.map CONTENT "{ global: PyInit_${name}; local: *; };\n")
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                        LIBRARY_OUTPUT_DIRECTORY ${package}/${folder})
  add_dependencies(regloo_torch ${name})
  if(SKBUILD)
    install(TARGETS ${name} DESTINATION ./${folder})
  endif()
endfunction()

add_custom_target(regloo_torch ALL)
add_subdirectory(core)

regloo_find_headers(pybind11)
regloo_add_module(_core .
  native/array.cc
  native/calls.cc
  native/contexts.cc
  native/errors.cc
  native/interpreter.cc
  native/meeting.cc
  native/memory.cc
  native/module.cc
  native/operations.cc
  native/pending.cc)
target_include_directories(_core SYSTEM PRIVATE ${found})
target_link_libraries(_core PRIVATE regloo_python_core regloo::regloo)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")

# Importing torch has loaded its libraries, so a shell needs only their names.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
foreach(library c10 torch_cpu torch_python)
  add_library(${library}_name SHARED EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  set_target_properties(${library}_name PROPERTIES OUTPUT_NAME ${library}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/names)
  list(APPEND torch_libraries ${library}_name)
endforeach()

set(torch_folders ${REGLOO_TORCH_FOLDERS})
if(NOT torch_folders)
  set(torch_folders installed)
endif()
foreach(folder IN LISTS torch_folders)
  regloo_find_headers(torch ${folder})
  if(found)
    list(POP_FRONT found shell version_file)
    message(STATUS "regloo: building ${shell}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_file})
    regloo_add_module(${shell} _torch shell/module.cc)
    target_compile_definitions(${shell} PRIVATE REGLOO_SHELL=${shell})
    target_include_directories(${shell} SYSTEM PRIVATE ${found})
    target_link_libraries(${shell} PRIVATE -Wl,--no-as-needed ${torch_libraries} -Wl,--as-needed)
    set_target_properties(${shell} PROPERTIES SKIP_BUILD_RPATH ON INSTALL_RPATH "")
  endif()
endforeach()

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
     regloo/*.py regloo/*.pyi regloo/py.typed)
foreach(file ${sources} _regloo_autoload.py)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(FILES _regloo_autoload.py DESTINATION ${SKBUILD_PLATLIB_DIR})
else()
  # What pip would write, so that torch finds the package through PYTHONPATH too.
  file(CONFIGURE OUTPUT regloo.dist-info/METADATA CONTENT "Name: regloo\nVersion: ${PROJECT_VERSION}\n")
  file(CONFIGURE OUTPUT regloo.dist-info/entry_points.txt CONTENT [[
[torch.backends]
regloo = _regloo_autoload:run
[torch.distributed.backends]
regloo = regloo:register
]])
endif()
