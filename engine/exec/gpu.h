#pragma once

#include <memory>
#include <string>

#include "engine/exec/executor.h"
#include "gloo/call.h"

// What operations need of GPU memory, with nothing of CUDA's in sight. Destroying either object
// waits for the work that it has queued on the GPU, which never depends on another rank.
namespace regloo {

class CallShape;

/// The GPU's side of a collective. Nothing wakes the owner for it: what returns false is polled.
class GpuCall {
 public:
  virtual ~GpuCall() = default;

  /// Whether the schedules can start.
  virtual bool ready() = 0;
  /// Whether the caller's stream is what it is waiting for.
  virtual bool awaitsStream() const = 0;

  // Once it is ready.

  /// Null for a small call, which runs on a copy of its buffers in host memory.
  virtual Executor* executor() = 0;
  /// The buffers that the schedules are to use.
  virtual const char* input() const = 0;
  virtual char* output() const = 0;
  /// For the executor, between two rounds.
  virtual char* scratch(size_t bytes) = 0;
  /// After the last round: whether the result is in the caller's buffer.
  virtual bool finish() = 0;
};

/// The GPU's side of a send or a receive.
class GpuMessage {
 public:
  virtual ~GpuMessage() = default;

  virtual bool awaitsStream() const = 0;
  virtual Executor::State send(Outbox& outbox, Packing packing) = 0;
  /// `bytes` is the length of the stream's message, which fits the buffer.
  virtual Executor::State receive(Inbox& inbox, size_t bytes) = 0;
};

// These give null if the buffers are empty. They throw EnforceNotMet, with a clause, for buffers or
// a stream that will not do, InvalidOperationException without CUDA, and cuda::Error.

std::unique_ptr<GpuCall> openGpuCall(const gloo::Call& call, const CallShape& shape, int groupSize,
                                     NetState& net);
std::unique_ptr<GpuMessage> openGpuMessage(char* data, size_t size, gloo::DeviceStream stream,
                                           NetState& net);

}  // namespace regloo
