#pragma once

#include "cuda/gpu.h"

namespace regloo::cuda {

/// Host memory that every GPU can reach, from a pool that the whole process shares.
class PinnedBlock {
 public:
  static constexpr size_t kLargeBytes = size_t{2} << 20;
  static constexpr size_t kSmallBytes = size_t{64} << 10;
  static constexpr size_t kMostLarge = 32;

  /// A large block if `wanted` needs one and one is left, else a small one. Those never run out:
  /// the holders of the others may be waiting for ranks that are waiting for this transfer.
  PinnedBlock(const Gpu& gpu, size_t wanted);

  char* data() const { return memory_.get(); }
  size_t size() const { return size_; }

 private:
  FreeList<char>::Lease memory_;
  size_t size_ = kLargeBytes;
};

}  // namespace regloo::cuda
