#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "engine/exec/gpu_needs.h"
#include "engine/progress/engine.h"

namespace regloo {

/// Starts a group's operations on GPU memory. It takes the engine's lock itself, and calls the
/// driver only without it. Any thread may use it.
///
/// Each method either throws, or has `listener` hear the outcome: at once if the stream is being
/// captured. It returns whether the stream waits for the operation, so that the caller need not.
class GpuCalls final : Listener {
 public:
  GpuCalls(Engine& engine, Group& group) : engine_(engine), group_(group) {}
  GpuCalls(const GpuCalls&) = delete;
  GpuCalls& operator=(const GpuCalls&) = delete;
  /// Later replays of its graphs fail.
  ~GpuCalls();

  /// `awaited` says that the caller will wait at once, unless the stream does.
  bool start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener,
             bool awaited);
  bool send(const Message& message, int rank, Listener& listener, bool awaited);
  bool receive(const Message& message, std::span<const int> ranks, Listener& listener,
               bool awaited);

 private:
  /// Starts the operation, under the lock.
  using Start = std::function<void(std::shared_ptr<GpuTask>, Listener&)>;
  using Describe = std::function<std::string()>;
  /// What graphs keep of this object.
  struct Gate {
    std::mutex mutex;
    GpuCalls* calls = nullptr;
  };

  GpuNeeds needsOf(const gloo::Call& call);
  std::shared_ptr<GpuTask> open(const GpuRequest& request, const Describe& describe);
  bool launch(const std::shared_ptr<GpuTask>& task, const Start& start, Listener& listener,
              bool awaited);
  bool capture(GpuTask& task, Start start, Listener& listener, const Describe& describe);
  bool launchMessage(const GpuRequest& request, const Describe& describe, Start start,
                     Listener& listener, bool awaited);
  void abort(const std::string& trouble);
  [[noreturn]] void reportFailure(const Describe& describe);
  /// A replay that fails closes the group, which tells the next caller.
  void finished(const Outcome& /*outcome*/) override {}

  Engine& engine_;
  Group& group_;
  GpuNeedsCache needs_;
  std::mutex mutex_;
  std::unique_ptr<GpuSite> site_;
  std::shared_ptr<Gate> gate_;
  std::map<uint32_t, uint32_t> captures_;  // By tag.
};

}  // namespace regloo
