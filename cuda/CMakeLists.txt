if(NOT regloo_has_cuda)
  target_sources(regloo_objects PRIVATE absent.cc)
  return()
endif()

set(codes "")
# A sanitized build is for the host's code, and the driver can compile the PTX for itself.
if(NOT REGLOO_SANITIZE)
  foreach(architecture IN LISTS REGLOO_CUDA_ARCHITECTURES)
    list(APPEND codes -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
endif()
list(GET REGLOO_CUDA_ARCHITECTURES -1 newest)
list(APPEND codes -gencode=arch=compute_${newest},code=compute_${newest})

set(image ${CMAKE_CURRENT_BINARY_DIR}/kernel_image.cc)
add_custom_command(OUTPUT ${image}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -fatbin -std=c++17 -fmad=false --expt-relaxed-constexpr
          -Xfatbin=-compress-all ${codes}
          $<$<BOOL:${REGLOO_WERROR}>:-Werror=all-warnings> -I${PROJECT_SOURCE_DIR}
          ${PROJECT_SOURCE_DIR}/kernels/gpu.cu -o kernels.fatbin
  COMMAND ${CMAKE_COMMAND} -DINPUT=kernels.fatbin -DOUTPUT=${image}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ../kernels/gpu.cu ../kernels/gpu_job.h ../kernels/fold.h
          ../kernels/gpu_formats.cuh ../kernels/gpu_rounding.cuh
          ../kernels/strided_copy.h ../kernels/accumulators.h ../gloo/data_type.h
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(regloo_gpu_kernels DEPENDS ${image})
add_dependencies(regloo_objects regloo_gpu_kernels)

target_sources(regloo_objects PRIVATE
  arena.cc driver.cc gpu.cc graph.cc housekeeper.cc nic_memory.cc pinned.cc pointers.cc pool.cc
  queues/launched_queue.cc queues/mailbox.cc queues/turn_queue.cc queues/work_queue.cc region.cc
  services.cc ${image})
target_include_directories(regloo_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
