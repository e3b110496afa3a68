#pragma once

#include <cstddef>

#include "gloo/common/abi.h"
#include "gloo/data_type.h"

struct CUstream_st;  // What `cudaStream_t` and `CUstream` point to.

GLOO_NAMESPACE_BEGIN
namespace regloo_api {

// The stream 0 is each thread's own in code that is compiled with `--default-stream per-thread`.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define GLOO_PER_THREAD_DEFAULT_STREAM true
#else
#define GLOO_PER_THREAD_DEFAULT_STREAM false
#endif

/// Where a call's buffers are: in host memory by default, or on the GPU of a CUDA stream. Any
/// `cudaStream_t` converts to it, the default stream included.
///
/// The call reads its buffers after all that is queued on the stream. Whatever is queued once the
/// call has returned, or its Work has finished, sees the result.
class DeviceStream {
 public:
  DeviceStream() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  DeviceStream(CUstream_st* stream, bool perThread = GLOO_PER_THREAD_DEFAULT_STREAM)
      : stream_(stream == nullptr && perThread ? perThreadStream() : stream), cuda_(true) {}

  bool isCuda() const { return cuda_; }
  bool isQueued() const { return queued_; }
  CUstream_st* get() const { return stream_; }

 private:
  friend DeviceStream queued(DeviceStream stream);

  // cudaStreamPerThread
  static CUstream_st* perThreadStream() { return reinterpret_cast<CUstream_st*>(2); }

  CUstream_st* stream_ = nullptr;
  bool cuda_ = false;
  bool queued_ = false;
};

/// With this in place of the stream, a call returns as soon as it is queued, like a kernel, and
/// holds the stream until it has finished. If it fails, floating-point outputs become NaN, and the
/// context's next call throws the cause.
inline DeviceStream queued(DeviceStream stream) {
  stream.queued_ = stream.cuda_;
  return stream;
}

/// Whether it is being captured into a CUDA graph, which makes a call a queued one.
GLOO_API bool isCapturing(DeviceStream stream);

/// Queues `out[i] = left[i] op right[i]` on the stream, with the kernels that collectives use.
/// `out` may be either operand, and each may be on the stream's GPU or in pinned host memory. `op`
/// is any built-in operator but `Avg`.
GLOO_API void reduceOnStream(DataType type, Op op, void* out, const void* left, const void* right,
                             size_t count, CUstream_st* stream);

}  // namespace regloo_api
GLOO_NAMESPACE_END
