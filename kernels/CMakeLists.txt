# An enclosing project's -ffast-math would remove the handling of NaN, so each file undoes it.
# Fused multiply-add would round differently on the processors that have it.
# GCC vectorises the codecs only at -O3. A sanitized build may optimise nothing else.
function(regloo_add_kernels source)
  if(REGLOO_SANITIZE)
    list(APPEND ARGN -O1)
  endif()
  target_sources(regloo_objects PRIVATE ${source})
  set_property(SOURCE ${source} TARGET_DIRECTORY regloo_objects
               PROPERTY COMPILE_OPTIONS -fno-fast-math -ffp-contract=off
               $<$<CONFIG:Release,RelWithDebInfo>:-O3> ${ARGN})
  set_property(SOURCE ${source} TARGET_DIRECTORY regloo_objects PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

target_sources(regloo_objects PRIVATE combiner.cc data_type.cc reduce.cc workers.cc)
regloo_add_kernels(portable.cc)

# Only these files may use more than the base architecture; reduce.cc picks one at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  regloo_add_kernels(avx2.cc -mavx2 -mf16c)
  regloo_add_kernels(avx512.cc -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  regloo_add_kernels(neon.cc)
endif()
