#pragma once

#include <algorithm>

#include "cuda/pinned.h"

namespace regloo::gpu {

/// A pinned block through which a message passes in pieces, so that the GPU works on some while a
/// link works on others. Positions count from the start of the message.
class Ring {
 public:
  Ring(const cuda::Gpu& gpu, size_t messageBytes) : block_(gpu, messageBytes) {}

  size_t size() const { return block_.size(); }
  size_t pieceBytes() const { return size() / 4; }
  char* at(size_t position) const { return block_.data() + position % size(); }
  /// The first position after this one that does not follow it in memory.
  size_t endOfLap(size_t position) const { return (position / size() + 1) * size(); }

 private:
  cuda::PinnedBlock block_;
};

}  // namespace regloo::gpu
