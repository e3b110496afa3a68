#pragma once

#include "gloo/cuda.h"

GLOO_NAMESPACE_BEGIN

// In Gloo these say where a class stages its data. Here the library chooses for each message, so a
// class behaves alike with either.

template <typename T>
class CudaHostWorkspace {
 public:
  using Pointer = CudaHostPointer<T>;
};

template <typename T>
class CudaDeviceWorkspace {
 public:
  using Pointer = CudaDevicePointer<T>;
};

GLOO_NAMESPACE_END
