#pragma once

#include <atomic>

#include "cuda/arena.h"
#include "cuda/gpu.h"

namespace regloo::cuda {

/// Pinned memory in the shared heap, for the host's copies of small calls. The ranks of a host then
/// read and sum those where they lie. The contexts that use it keep it, and any thread may use it.
class MirrorPool {
 public:
  static constexpr size_t kBytes = size_t{16} << 20;

  /// Makes it if need be. It stays empty if there is no such memory.
  static std::shared_ptr<MirrorPool> of(const Gpu& gpu);

  /// Whole pages. Null if there is no room now.
  Arena::Block take(size_t size);

  /// For when a call has failed. That may have replaced its pages with private ones, while the GPU
  /// still has the old. Later calls get another pool.
  void retire() { retired_ = true; }
  bool retired() const { return retired_; }

 private:
  explicit MirrorPool(const Gpu& gpu);

  std::shared_ptr<void> pinned_;
  Arena arena_;
  std::atomic<bool> retired_ = false;
};

}  // namespace regloo::cuda
