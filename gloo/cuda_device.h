#pragma once

// Errors of the CUDA runtime, and the choice of a GPU. Like all of gloo/cuda*.h it is inline: the
// program links the runtime, and the library does not.

#include <cuda_runtime.h>

#include "gloo/common/logging.h"

/// Throws EnforceNotMet unless a call of the CUDA runtime succeeds.
#define GLOO_CUDA_CHECK(call) ::gloo::detail::checkCuda((call), __FILE__, __LINE__, #call)

GLOO_NAMESPACE_BEGIN

constexpr int kInvalidDeviceId = -1;

namespace detail {

inline void checkCuda(cudaError_t result, const char* file, int line, const char* call) {
  if (result != cudaSuccess) {
    cudaGetLastError();  // Or the program's next check of a launch would report it again.
    throw EnforceNotMet(
        file, line, call,
        MakeString("CUDA reports ", cudaGetErrorName(result), ": ", cudaGetErrorString(result)));
  }
}

/// `kInvalidDeviceId` for host memory, pinned or not.
inline int gpuOf(const void* ptr) {
  cudaPointerAttributes attributes{};
  GLOO_CUDA_CHECK(cudaPointerGetAttributes(&attributes, ptr));
  const bool onGpu =
      attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
  return onGpu ? attributes.device : kInvalidDeviceId;
}

}  // namespace detail

inline int getDeviceCount() {
  int count = 0;
  GLOO_CUDA_CHECK(cudaGetDeviceCount(&count));
  return count;
}

inline int getCurrentGPUID() {
  int device = kInvalidDeviceId;
  GLOO_CUDA_CHECK(cudaGetDevice(&device));
  return device;
}

/// Throws EnforceNotMet for host memory.
inline int getGPUIDForPointer(const void* ptr) {
  const int device = detail::gpuOf(ptr);
  GLOO_ENFORCE(device != kInvalidDeviceId, ptr, " is not in the memory of a GPU");
  return device;
}

/// Brings back the thread's current GPU at the end of a scope.
class CudaDeviceGuard {
 public:
  CudaDeviceGuard() = default;
  CudaDeviceGuard(const CudaDeviceGuard&) = delete;
  CudaDeviceGuard& operator=(const CudaDeviceGuard&) = delete;
  ~CudaDeviceGuard() { cudaSetDevice(previous_); }

 private:
  int previous_ = getCurrentGPUID();
};

/// Makes a GPU current for a scope.
class CudaDeviceScope {
 public:
  explicit CudaDeviceScope(int device) { GLOO_CUDA_CHECK(cudaSetDevice(device)); }

 private:
  CudaDeviceGuard guard_;
};

GLOO_NAMESPACE_END
