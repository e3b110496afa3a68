#pragma once

#include <list>
#include <memory>
#include <vector>

#include "engine/base/run_queue.h"
#include "engine/exec/gpu.h"
#include "engine/ops/listener.h"

namespace regloo {

/// What an engine's operations on GPU memory need from outside: calls to the driver, which its
/// lock must not cover, and a wait for the GPU before a failure may be reported.
class GpuTasks final : Task {
 public:
  using Batch = std::vector<std::shared_ptr<GpuTask>>;

  explicit GpuTasks(RunQueue& queue) : Task(queue) {}

  void noteStart() { active_++; }
  bool anyActive() const { return active_ > 0; }

  /// Follows each advance of the task's operation.
  void flush(const std::shared_ptr<GpuTask>& task, bool moved);
  bool anyDue() const { return !due_.empty(); }
  /// Those that are to be served.
  Batch takeDue() { return std::exchange(due_, {}); }

  /// Tells the listener, if there is one, once the GPU has done with the buffers.
  void end(std::shared_ptr<GpuTask> task, Listener* listener, const Outcome& outcome);
  bool anyEnding() const { return !ending_.empty(); }
  /// For an engine that will never advance them again. It blocks.
  void endAll() noexcept;

 private:
  struct Ending {
    std::shared_ptr<GpuTask> task;
    Listener* listener;
    Outcome outcome;
  };

  void run() override;
  void conclude(const Ending& ending);

  size_t active_ = 0;
  Batch due_;
  std::list<Ending> ending_;
};

}  // namespace regloo
