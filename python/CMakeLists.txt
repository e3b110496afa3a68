# The Python package. It is assembled in python/ of the build folder, and installed by pip.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

set(regloo_torch_python ${Python_EXECUTABLE} PARENT_SCOPE)  # For the tests.

execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/building/find_torch.py
                OUTPUT_VARIABLE found ERROR_VARIABLE problem RESULT_VARIABLE status
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${problem}")
endif()
list(POP_FRONT found torch_version torch_dir)
set(torch_includes ${found})
message(STATUS "regloo: the backend is for torch ${torch_version} in ${torch_dir}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${torch_dir}/version.py)

add_subdirectory(core)

Python_add_library(regloo_torch MODULE WITH_SOABI
  backend/backend.cc
  backend/calls.cc
  backend/captured_messages.cc
  backend/collectives.cc
  backend/errors.cc
  backend/flat.cc
  backend/future.cc
  backend/job.cc
  backend/meeting.cc
  backend/messages.cc
  backend/module.cc
  backend/queued_copies.cc
  backend/sparse.cc
  backend/work.cc)
regloo_configure(regloo_torch)
target_include_directories(regloo_torch SYSTEM PRIVATE ${torch_includes})
# The library is part of the module, and exports nothing. Importing torch has loaded the others.
target_link_libraries(regloo_torch PRIVATE regloo_python_core regloo_objects
                      ${torch_dir}/lib/libtorch_cpu.so ${torch_dir}/lib/libc10.so
                      ${torch_dir}/lib/libtorch_python.so)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(regloo_torch PRIVATE LINKER:--version-script=${exports})

# One translation unit, as nearly all the time goes to torch's headers.
set(package ${CMAKE_CURRENT_BINARY_DIR}/regloo)
set_target_properties(regloo_torch PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 LINK_DEPENDS ${exports} SKIP_BUILD_RPATH ON
  INSTALL_RPATH "" OUTPUT_NAME _backend LIBRARY_OUTPUT_DIRECTORY ${package})

set(sources __init__.py _backend.pyi _compression.py _groups.py py.typed)
foreach(file ${sources})
  configure_file(regloo/${file} ${package}/${file} COPYONLY)
endforeach()
file(CONFIGURE OUTPUT ${package}/torch_version.txt CONTENT "${torch_version}\n")

if(SKBUILD)
  install(TARGETS regloo_torch DESTINATION regloo COMPONENT python)
  install(FILES ${package}/torch_version.txt DESTINATION regloo COMPONENT python)
  if(TARGET regloo_cli)
    install(TARGETS regloo_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  endif()
endif()
