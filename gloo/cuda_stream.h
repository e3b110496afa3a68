#pragma once

#include <memory>

#include "gloo/cuda_device.h"
#include "gloo/cuda_pointer.h"

GLOO_NAMESPACE_BEGIN

// NOLINTNEXTLINE(misc-misplaced-const)
const cudaStream_t kStreamNotSet = reinterpret_cast<cudaStream_t>(-1);

/// A stream of one GPU, and an event that marks a place in it.
class CudaStream {
 public:
  /// Without a stream it makes one of its own, which does not wait for the default stream.
  explicit CudaStream(int deviceId, cudaStream_t stream = kStreamNotSet)
      : deviceId_(deviceId), stream_(stream) {
    const CudaDeviceScope scope(deviceId);
    if (stream == kStreamNotSet) {
      GLOO_CUDA_CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
      ownStream_.reset(stream_);
    }
    cudaEvent_t event = nullptr;
    GLOO_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    event_.reset(event);
  }

  cudaStream_t operator*() const { return stream_; }
  cudaStream_t getStream() const { return stream_; }
  cudaEvent_t getEvent() const { return event_.get(); }
  int getDeviceID() const { return deviceId_; }

  /// Queues a copy that fills `dst` from the start of `src`, and records the event. Each may be a
  /// `CudaDevicePointer` or a `CudaHostPointer`.
  template <typename T>
  void copyAsync(const detail::CudaSpan<T>& dst, const detail::CudaSpan<T>& src) {
    GLOO_ENFORCE_LE(dst.size(), src.size(), "The source of a copy is shorter than its destination");
    const CudaDeviceScope scope(deviceId_);
    if (dst.size() > 0) {
      GLOO_CUDA_CHECK(
          cudaMemcpyAsync(*dst, *src, dst.size() * sizeof(T), cudaMemcpyDefault, stream_));
    }
    record();
  }

  void record() {
    const CudaDeviceScope scope(deviceId_);
    GLOO_CUDA_CHECK(cudaEventRecord(getEvent(), stream_));
  }

  /// Blocks until all that was queued before the last `record` has finished.
  void wait() { GLOO_CUDA_CHECK(cudaEventSynchronize(getEvent())); }

 private:
  // CUDA lets what is queued finish first.
  struct Destroy {
    void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
    void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
  };

  int deviceId_;
  cudaStream_t stream_;
  std::unique_ptr<CUstream_st, Destroy> ownStream_;
  std::unique_ptr<CUevent_st, Destroy> event_;
};

GLOO_NAMESPACE_END
