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
#define REGLOO_SYMBOL(function) #function
#define REGLOO_CUDA_FUNCTIONS(X)       \
  X(cuCtxGetCurrent)                   \
  X(cuCtxGetDevice)                    \
  X(cuCtxGetStreamPriorityRange)       \
  X(cuCtxPopCurrent)                   \
  X(cuCtxPushCurrent)                  \
  X(cuCtxSynchronize)                  \
  X(cuDeviceGet)                       \
  X(cuDeviceGetAttribute)              \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuFlushGPUDirectRDMAWrites)        \
  X(cuGetErrorName)                    \
  X(cuGetErrorString)                  \
  X(cuGraphRetainUserObject)           \
  X(cuInit)                            \
  X(cuLaunchHostFunc)                  \
  X(cuLaunchKernel)                    \
  X(cuMemAddressFree)                  \
  X(cuMemAddressReserve)               \
  X(cuMemAlloc)                        \
  X(cuMemAllocAsync)                   \
  X(cuMemCreate)                       \
  X(cuMemExportToShareableHandle)      \
  X(cuMemFree)                         \
  X(cuMemFreeAsync)                    \
  X(cuMemGetAllocationGranularity)     \
  X(cuMemGetHandleForAddressRange)     \
  X(cuMemHostAlloc)                    \
  X(cuMemHostRegister)                 \
  X(cuMemImportFromShareableHandle)    \
  X(cuMemMap)                          \
  X(cuMemRelease)                      \
  X(cuMemSetAccess)                    \
  X(cuMemUnmap)                        \
  X(cuMemcpy2DAsync)                   \
  X(cuMemcpyAsync)                     \
  X(cuMemsetD8Async)                   \
  X(cuModuleGetFunction)               \
  X(cuModuleLoadData)                  \
  X(cuPointerGetAttributes)            \
  X(cuStreamBatchMemOp)                \
  X(cuStreamCreateWithPriority)        \
  X(cuStreamGetCtx)                    \
  X(cuStreamIsCapturing)               \
  X(cuStreamQuery)                     \
  X(cuStreamSynchronize)               \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuUserObjectCreate)                \
  X(cuUserObjectRelease)

/// The part of libcuda that the library uses.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name
#define REGLOO_DECLARE(function) Function<decltype(::function)> function{#function};
  REGLOO_CUDA_FUNCTIONS(REGLOO_DECLARE)
#undef REGLOO_DECLARE

  // Not every cuda.h has these two.
  Function<CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                    size_t*)>
      cuStreamGetCaptureInfo_v2{"cuStreamGetCaptureInfo_v2"};
  /// Null before CUDA 12.4.
  Function<CUresult(CUstream, void**)> cuStreamGetGreenCtx{"cuStreamGetGreenCtx"};
};

/// Loads and initialises the driver on first use. Throws InvalidOperationException if there is no
/// driver or no GPU.
const Driver& driver();

inline CUdeviceptr addressOf(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace regloo::cuda
