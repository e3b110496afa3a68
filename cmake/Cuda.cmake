# Only nvcc and the driver's header are needed: the kernels are embedded, and the driver is loaded on
# first use.

set(regloo_has_cuda 0)
if(REGLOO_CUDA AND NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(regloo_has_cuda 1)
  else()
    message(STATUS "regloo: no CUDA toolkit of version 12 or later, so there will be no GPU support")
  endif()
endif()
