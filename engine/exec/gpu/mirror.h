#pragma once

#include "cuda/arena.h"
#include "cuda/queues/work_queue.h"

namespace regloo::gpu {

/// A copy in pinned memory of a small call's buffers, on which the host's executor runs.
class Mirror {
 public:
  /// Where an output that is apart from the input begins.
  static size_t after(std::span<const char> input);

  /// The buffers are on the GPU. It begins to load the input.
  Mirror(cuda::WorkQueue& queue, std::span<const char> input, std::span<char> output,
         bool prefersShared);

  /// False if there was no room.
  explicit operator bool() const { return block_ != nullptr; }
  bool isShared() const { return shared_; }
  char* input() const { return block_.get(); }
  char* output() const { return block_.get() + outputAt_; }

  /// Begins to copy the output to the GPU, unless it has.
  void store();
  /// Whether the copies so far have finished. Sets `moved` if one just has.
  bool settled(bool& moved);
  void noteFailure();

 private:
  std::span<char> output_;
  size_t outputAt_;
  cuda::Arena::Block block_;
  bool shared_ = false;
  cuda::Progress loaded_;
  cuda::Progress stored_;
};

}  // namespace regloo::gpu
