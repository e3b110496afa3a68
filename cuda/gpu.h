#pragma once

#include <array>
#include <span>

#include "cuda/driver.h"
#include "cuda/free_list.h"
#include "kernels/fold.h"

namespace regloo::cuda {

class NicMemory;

/// What the library keeps on one GPU, in the context that the CUDA runtime uses too. It lasts as
/// long as the process, and any thread may use it.
///
/// Nothing on its streams ever waits for another rank or for a caller's stream, so they always
/// drain.
class Gpu {
 public:
  static Gpu& withOrdinal(int ordinal);
  ~Gpu();

  /// Makes the GPU's context current, and keeps this thread's calls out of any graph capture.
  class Scope {
   public:
    explicit Scope(CUcontext context);
    explicit Scope(const Gpu& gpu) : Scope(gpu.context_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool entered_;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  int ordinal() const { return ordinal_; }
  CUcontext context() const { return context_; }
  /// For copies to the host. It has no kernels, which may have to wait for their turn on the GPU.
  CUstream outward() const { return outward_; }
  /// For all that writes the GPU's memory.
  CUstream inward() const { return inward_; }

  // These only queue the work.

  void copy(char* destination, const char* source, size_t bytes, CUstream stream) const;
  /// From pinned memory, on `inward`.
  void copyIn(char* destination, const char* source, size_t bytes) const;
  void combine(Arithmetic arithmetic, FoldResult result, std::span<const FoldSource> sources,
               size_t count, CUstream stream) const;

  FreeList<CUevent_st>::Lease takeEvent();
  /// At least this much memory, which can be lent to other processes.
  FreeList<char>::Lease takeScratch(size_t bytes);
  NicMemory& nicMemory() const { return *nicMemory_; }

 private:
  explicit Gpu(int ordinal);

  int ordinal_;
  CUcontext context_ = nullptr;
  CUfunction pairwiseKernel_ = nullptr;
  CUfunction foldKernel_ = nullptr;
  CUstream outward_ = nullptr;
  CUstream inward_ = nullptr;
  FreeList<CUevent_st> events_;
  std::array<FreeList<char>, 64> scratch_;  // By the logarithm of the size.
  std::unique_ptr<NicMemory> nicMemory_;
};

}  // namespace regloo::cuda
