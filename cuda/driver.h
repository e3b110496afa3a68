#pragma once

#include <cuda.h>

#include "cuda/error.h"

namespace regloo::cuda {

constexpr const char* kDriverFile = "libcuda.so.1";

/// Throws an Error that explains the result, unless that is success.
void check(CUresult result, const char* function);

template <typename Signature>
struct Function;

/// An entry of the driver. Calling it throws on failure, and `attempt` does not.
template <typename... Arguments>
struct Function<CUresult(Arguments...)> {
  void operator()(Arguments... arguments) const { check(attempt(arguments...), name); }

  const char* name;
  CUresult (*attempt)(Arguments...) = nullptr;
};

// cuda.h renames some of these to their current versions.
#define REGLOO_CUDA_FUNCTIONS(X)   \
  X(cuCtxGetDevice)                \
  X(cuCtxGetStreamPriorityRange)   \
  X(cuCtxPopCurrent)               \
  X(cuCtxPushCurrent)              \
  X(cuDeviceGet)                   \
  X(cuDeviceGetAttribute)          \
  X(cuDevicePrimaryCtxRetain)      \
  X(cuEventCreate)                 \
  X(cuEventQuery)                  \
  X(cuEventRecord)                 \
  X(cuEventSynchronize)            \
  X(cuFlushGPUDirectRDMAWrites)    \
  X(cuGetErrorName)                \
  X(cuGetErrorString)              \
  X(cuInit)                        \
  X(cuIpcCloseMemHandle)           \
  X(cuIpcGetMemHandle)             \
  X(cuIpcOpenMemHandle)            \
  X(cuLaunchKernel)                \
  X(cuMemAlloc)                    \
  X(cuMemGetHandleForAddressRange) \
  X(cuMemHostAlloc)                \
  X(cuMemcpy2DAsync)               \
  X(cuMemcpyAsync)                 \
  X(cuModuleGetFunction)           \
  X(cuModuleLoadData)              \
  X(cuPointerGetAttributes)        \
  X(cuStreamCreateWithPriority)    \
  X(cuStreamGetCtx)                \
  X(cuStreamIsCapturing)           \
  X(cuStreamQuery)                 \
  X(cuThreadExchangeStreamCaptureMode)

/// The part of libcuda that the library uses.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name
#define REGLOO_DECLARE(function) Function<decltype(::function)> function{#function};
  REGLOO_CUDA_FUNCTIONS(REGLOO_DECLARE)
#undef REGLOO_DECLARE
};

/// Loads and initialises the driver on first use. Throws InvalidOperationException if there is no
/// driver or no GPU.
const Driver& driver();

inline CUdeviceptr addressOf(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace regloo::cuda
