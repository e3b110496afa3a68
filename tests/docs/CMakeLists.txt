# Holds README.md and docs/ to the code.
find_program(REGLOO_MPICXX NAMES mpicxx.mpich mpicxx)

set(environment PYTHONDONTWRITEBYTECODE=1 "CXX=${CMAKE_CXX_COMPILER}")
if(REGLOO_MPICXX)
  list(APPEND environment "MPICXX=${REGLOO_MPICXX}")
endif()
if(regloo_has_cuda)
  list(APPEND environment "NVCC=${CUDAToolkit_NVCC_EXECUTABLE}")
endif()

foreach(test Links Messages Samples CudaSamples MpiSamples)
  add_test(NAME Docs.${test}
           COMMAND "${Python3_EXECUTABLE}" ${CMAKE_CURRENT_SOURCE_DIR}/docs_test.py ${test})
  set_tests_properties(Docs.${test} PROPERTIES
    ENVIRONMENT "${environment}" TIMEOUT 300 SKIP_REGULAR_EXPRESSION "OK \\(skipped=1\\)")
endforeach()
