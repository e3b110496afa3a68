#pragma once

#include "engine/net/channel.h"

namespace regloo {

/// How a step's source or result holds its elements.
struct Encoding {
  size_t elementSize = 1;
  int partial = 0;  ///< See kernels/fold.h.

  /// The size here of the elements that take `bytes` in another encoding.
  size_t sizeOf(size_t bytes, Encoding other) const {
    return elementSize == other.elementSize ? bytes : bytes / other.elementSize * elementSize;
  }
};

/// The memory policy: runs the steps of one round side by side, on one kind of memory.
class Executor {
 public:
  /// An operand with its address or its channel found.
  struct Port {
    char* memory = nullptr;
    Channel* channel = nullptr;
    Encoding encoding{};  ///< Only for a source.
    /// Only for a destination: how it is sent, or how a result is rounded where it is formed.
    Packing packing{};
    float* residual = nullptr;  ///< That of `memory`, if the call has one.
  };
  /// `Busy` asks to be called again. When `Waiting`, a channel will wake the owner.
  enum class State : uint8_t { Waiting, Busy, Finished };

  /// Forgets the steps of the last round.
  virtual void reset() = 0;
  /// Adds a step that delivers so many bytes. Its sources and then its destinations follow.
  virtual void addStep(size_t bytes, Encoding result, bool trailsPrevious) = 0;
  virtual void addSource(Port port) = 0;
  virtual void addDestination(Port port) = 0;
  virtual State advance() = 0;

 protected:
  ~Executor() = default;
};

}  // namespace regloo
