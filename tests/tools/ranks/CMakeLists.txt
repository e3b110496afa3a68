# Programs for the launcher tests to start. They land beside the regloo command, on the tests' PATH.
function(regloo_add_rank name)
  add_executable(rank_${name} ${name}.cc)
  regloo_configure(rank_${name})
  set_target_properties(rank_${name} PROPERTIES
    CXX_STANDARD 14 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(rank_${name} PRIVATE regloo::regloo ${ARGN})
  add_dependencies(tools_tests rank_${name})
endfunction()

regloo_add_rank(sum)

# By its own name, since Debian's plain mpicxx and mpirun may belong to different MPIs.
find_program(MPI_CXX_COMPILER mpicxx.mpich)
if(MPI_CXX_COMPILER AND NOT REGLOO_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(TARGET MPI::MPI_CXX)
  regloo_add_rank(over_mpi MPI::MPI_CXX)
endif()
