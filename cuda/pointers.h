#pragma once

#include "cuda/gpu.h"

// What the driver knows about a caller's pointers and streams.
namespace regloo::cuda {

/// The allocation that holds an address. All is zero for memory that the driver does not know.
struct Allocation {
  static Allocation holding(const void* pointer);

  bool onGpu() const { return memoryType == CU_MEMORYTYPE_DEVICE || managed != 0; }

  unsigned memoryType = 0;
  unsigned managed = 0;
  unsigned fromMalloc = 0;  ///< And not from a pool, or mapped by hand.
  int ordinal = 0;
  CUdeviceptr base = 0;
  size_t size = 0;
};

/// The GPU of a stream. `memory` decides for a default stream if the thread has no current GPU.
Gpu& gpuOf(CUstream stream, const void* memory);

/// Checks the buffers of one call, and finds their GPU.
class BufferCheck {
 public:
  /// `alignment` is what a kernel needs.
  explicit BufferCheck(size_t alignment = 1) : alignment_(alignment) {}

  /// Throws EnforceNotMet, which starts with `name`, unless it is empty or on the GPU of the
  /// others.
  void add(const char* name, const void* pointer, size_t bytes);
  /// Null if all were empty.
  Gpu* gpu() const { return gpu_; }

 private:
  size_t alignment_;
  Gpu* gpu_ = nullptr;
};

/// The stream of a call, as it is when the call is made.
class CallerStream {
 public:
  /// Throws EnforceNotMet if it is not this GPU's.
  CallerStream(const Gpu& gpu, CUstream stream);

  CUstream get() const { return stream_; }
  /// The GPU's, or a green context in that.
  CUcontext context() const { return context_; }
  bool capturing() const { return capturing_; }
  /// Whether it has work that has not finished. Not while it is being captured.
  bool busy() const;

 private:
  CUstream stream_;
  CUcontext context_ = nullptr;
  bool capturing_ = false;
};

}  // namespace regloo::cuda
