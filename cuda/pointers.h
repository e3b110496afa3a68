#pragma once

#include <optional>

#include "cuda/fence.h"

// What the driver knows about a caller's pointers and streams.
namespace regloo::cuda {

/// The allocation that holds an address. All is zero for memory that the driver does not know.
struct Allocation {
  static Allocation holding(const void* pointer);

  bool onGpu() const { return memoryType == CU_MEMORYTYPE_DEVICE || managed != 0; }

  unsigned memoryType = 0;
  unsigned managed = 0;
  unsigned exportable = 0;  ///< As cudaMalloc's memory is, and that of pools is not.
  int ordinal = 0;
  CUdeviceptr base = 0;
  size_t size = 0;
  unsigned long long id = 0;  ///< Never used again in this process, though the address may be.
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

/// The work that a caller had queued on its stream when it made a call.
class EarlierWork {
 public:
  /// Throws EnforceNotMet if the stream is not this GPU's, or is being captured.
  EarlierWork(Gpu& gpu, CUstream stream);

  bool finished();
  /// As of the last `finished`.
  bool pending() const { return fence_.has_value(); }

 private:
  std::optional<Fence> fence_;
};

}  // namespace regloo::cuda
