#pragma once

#include <array>
#include <span>

#include "cuda/driver.h"
#include "kernels/fold.h"
#include "kernels/gpu_job.h"
#include "kernels/strided_copy.h"

namespace regloo::cuda {

class NicMemory;

GpuJob copyJob(char* destination, const char* source, size_t bytes,
               GpuJob::Kind kind = GpuJob::Kind::Copy);
/// Takes at most `GpuJob::kMostSources`.
GpuJob combineJob(Arithmetic arithmetic, FoldResult result, std::span<const FoldSource> sources,
                  size_t count);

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

  enum Lane : uint8_t {
    kOutward,  ///< For copies to the host. It has no kernels, which may have to wait for a turn.
    kInward,
  };
  CUstream stream(Lane lane) const { return streams_[lane]; }

  // These only queue the work, and need a Scope.
  void queue(const GpuJob& job, CUstream stream) const;
  void queue(const StridedCopy& copy, CUstream stream) const;
  /// `bytes` is about as much as the turn will write.
  void queue(const GpuTurn& turn, size_t bytes, CUstream stream) const;

  /// Runs a job on one of the library's streams, and waits for it.
  void run(const GpuJob& job) const;

  NicMemory& nicMemory() const { return *nicMemory_; }

 private:
  explicit Gpu(int ordinal);

  int ordinal_;
  CUcontext context_ = nullptr;
  CUfunction pairwiseKernel_ = nullptr;
  CUfunction foldKernel_ = nullptr;
  CUfunction stridedKernel_ = nullptr;
  CUfunction turnKernel_ = nullptr;
  unsigned turnBlocks_ = 0;
  std::array<CUstream, 2> streams_{};
  std::unique_ptr<NicMemory> nicMemory_;
};

}  // namespace regloo::cuda
