#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engine/exec/executor.h"
#include "gloo/call.h"
#include "kernels/fold.h"

// What the engine needs of GPU memory, with nothing of CUDA's in sight.
namespace regloo {

/// What the calls of one shape ask of a GPU.
struct GpuNeeds {
  size_t inputBytes = 0;
  size_t outputBytes = 0;
  Arithmetic arithmetic{};
  size_t alignment = 1;
  /// It is small, and had better run on a copy of its buffers in host memory.
  bool mirrored = false;
  bool sharesMirror = false;  ///< The other ranks had better read that copy where it lies.
  bool lends = false;         ///< It may send to a rank that can read its GPU's memory.
  size_t scratchBytes = 0;
  uint32_t batches = 1;  ///< About how often its work on the GPU has to wait for other ranks.
};

/// A collective, a send or a receive on GPU memory.
struct GpuRequest {
  GpuNeeds needs;
  gloo::DeviceStream stream;
  const void* input = nullptr;
  std::span<const void* const> inputBlocks{};
  void* output = nullptr;
  bool writesOutput = true;
  const float* residual = nullptr;
};

/// The GPU's side of one operation.
class GpuTask {
 public:
  enum class Form : uint8_t {
    Awaited,   ///< Its caller waits for it. It never holds a stream.
    Queued,    ///< The caller's stream waits for it.
    Captured,  ///< It stands for a Queued one at each replay of a CUDA graph.
  };
  using Replay = std::function<void(std::shared_ptr<GpuTask>)>;

  virtual ~GpuTask() = default;
  virtual Form form() const = 0;

  // These call the driver, and so are not for the holder of an engine's lock.
  /// For one that is queued, once its operation has started. Returns false if that is bound to
  /// fail.
  virtual bool holdStream() noexcept = 0;
  /// For one that is captured. If `replay` drops its task, the stream goes on with NaNs.
  virtual void capture(Replay replay) = 0;
  virtual void serve() noexcept = 0;

  // The rest touches only host memory. Nothing wakes the operation: what returns false is polled.
  /// Whether the data can begin to move.
  virtual bool ready() = 0;
  /// Whether the caller's stream is what it is waiting for.
  virtual bool awaitsStream() const = 0;

  // For a collective that is ready.
  /// Null if it is mirrored.
  virtual Executor* executor() = 0;
  /// The buffers that the schedules are to use.
  virtual const char* input() const = 0;
  virtual char* output() const = 0;
  virtual char* scratch() const = 0;
  /// After the last round: whether the result is in the caller's buffer.
  virtual bool finish() = 0;

  // For a message.
  virtual Executor::State send(Outbox& outbox, Packing packing) = 0;
  /// `bytes` is the length of the stream's message, which fits the buffer.
  virtual Executor::State receive(Inbox& inbox, size_t bytes) = 0;

  /// Follows each advance. Returns whether `serve` is due.
  virtual bool flush(bool moved) = 0;
  /// Throws cuda::Error if the driver has reported one.
  virtual void check() const = 0;
  /// For when the operation has ended. Returns true once the GPU has done with its memory, and has
  /// then let the stream go on.
  virtual bool end(bool succeeded) = 0;
  /// For the log: clauses that say how its data went, and why.
  virtual std::span<const char* const> paths() const = 0;
};

/// What one context keeps on GPUs. Any thread that holds no engine's lock may use it.
class GpuSite {
 public:
  /// Throws InvalidOperationException without CUDA.
  static std::unique_ptr<GpuSite> make(NetState& net,
                                       std::function<void(gloo::transport::GpuMemory&)> probeNics);
  virtual ~GpuSite() = default;

  /// Null if there is nothing for a GPU to do. Throws EnforceNotMet, with a clause, for buffers or
  /// a stream that will not do, InvalidOperationException without a GPU, and cuda::Error.
  virtual std::shared_ptr<GpuTask> open(const GpuRequest& request) = 0;
};

}  // namespace regloo
