#pragma once

// Public despite its name, since Gloo's clients include it.

#include <cstddef>

#include "gloo/cuda.h"

/// Throws EnforceNotMet unless a call of the CUDA runtime succeeds. Many programs have a macro of
/// this name, so no other header defines it.
#ifndef CUDA_CHECK
#define CUDA_CHECK(call) GLOO_CUDA_CHECK(call)
#endif

GLOO_NAMESPACE_BEGIN

/// Owns elements on the GPU that was current when it was made.
template <typename T>
class CudaMemory {
 public:
  explicit CudaMemory(size_t elements)
      : elements(elements),
        bytes(elements * sizeof(T)),
        memory_(CudaDevicePointer<T>::alloc(elements)) {}

  T* operator*() const { return *memory_; }

  size_t elements;
  size_t bytes;

 private:
  CudaDevicePointer<T> memory_;
};

GLOO_NAMESPACE_END
