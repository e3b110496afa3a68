#pragma once

#include "engine/channel.h"

namespace regloo {

/// The memory policy: runs the steps of one round side by side, on one kind of memory.
class Executor {
 public:
  /// An operand with its address or its channel found.
  struct Port {
    char* memory = nullptr;
    Channel* channel = nullptr;
  };
  /// `Busy` asks to be called again. When `Waiting`, a channel will wake the owner.
  enum class State : uint8_t { Waiting, Busy, Finished };

  /// Forgets the steps of the last round.
  virtual void reset() = 0;
  /// Adds a step. Its sources and then its destinations follow.
  virtual void addStep(size_t bytes, bool trailsPrevious) = 0;
  virtual void addSource(Port port) = 0;
  virtual void addDestination(Port port) = 0;
  virtual State advance() = 0;

 protected:
  ~Executor() = default;
};

}  // namespace regloo
