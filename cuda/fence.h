#pragma once

#include <list>

#include "cuda/gpu.h"

namespace regloo::cuda {

/// A point on a stream.
class Fence {
 public:
  /// The point after all that is queued now.
  Fence(Gpu& gpu, CUstream stream);

  /// Throws if the GPU has failed.
  bool passed();
  void wait() noexcept;

 private:
  Gpu& gpu_;
  FreeList<CUevent_st>::Lease event_;  // Null once it has passed.
};

/// How far the GPU has got with some bytes whose pieces were queued, in order, on one of the
/// library's streams. Its destructor waits for them, so declare it after the memory that they use.
class Progress {
 public:
  Progress(Gpu& gpu, CUstream stream) : gpu_(gpu), stream_(stream) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Call it after queueing each piece.
  void add(size_t bytes);
  /// Tells whether `done` has grown.
  bool poll();

  size_t queued() const { return queued_; }
  size_t done() const { return done_; }
  bool busy() const { return !pieces_.empty(); }

 private:
  struct Piece {
    Fence fence;
    size_t end;
  };

  Gpu& gpu_;
  CUstream stream_;
  std::list<Piece> pieces_;
  size_t queued_ = 0;
  size_t done_ = 0;
};

}  // namespace regloo::cuda
