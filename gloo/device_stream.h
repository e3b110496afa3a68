#pragma once

#include <cstddef>

#include "gloo/common/abi.h"
#include "gloo/data_type.h"

struct CUstream_st;  // What `cudaStream_t` and `CUstream` point to.

GLOO_NAMESPACE_BEGIN

/// Where a call's buffers are: in host memory by default, or on the GPU of a CUDA stream. Any
/// `cudaStream_t` converts to it, the default stream included.
///
/// The call reads its buffers after all that is queued on the stream. Whatever is queued once the
/// call has returned, or its Work has finished, sees the result.
class DeviceStream {
 public:
  DeviceStream() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  DeviceStream(CUstream_st* stream) : stream_(stream), cuda_(true) {}

  bool isCuda() const { return cuda_; }
  CUstream_st* get() const { return stream_; }

 private:
  CUstream_st* stream_ = nullptr;
  bool cuda_ = false;
};

/// Queues `out[i] = left[i] op right[i]` on the stream, with the kernels that collectives use.
/// `out` may be either operand, and each may be on the stream's GPU or in pinned host memory. `op`
/// is any built-in operator but `Avg`.
GLOO_API void reduceOnStream(DataType type, Op op, void* out, const void* left, const void* right,
                             size_t count, CUstream_st* stream);

GLOO_NAMESPACE_END
