#pragma once

#include "python/core/scheduler.h"
#include "python/core/start_queue.h"

namespace regloo::python {

/// One rank's part in a group: its context, and the order of its operations. Nothing in this folder
/// knows of torch.
class Group : public std::enable_shared_from_this<Group> {
 public:
  explicit Group(std::shared_ptr<gloo::Context> context) : context_(std::move(context)) {}

  gloo::Context& context() const { return *context_; }
  StartQueue& queue() { return queue_; }
  Scheduler& scheduler() { return scheduler_; }

  void setTimeout(std::chrono::milliseconds timeout);
  gloo::Work startMessage(const Operation::Route& route, const void* data, size_t bytes,
                          gloo::DataType type, gloo::DeviceStream stream);

  bool hasFailed() const { return failed_; }
  void noteFailure() { failed_ = true; }
  /// Fails the calls in flight and all that start later, on every rank, if it can.
  void failContext(const char* reason) noexcept;
  /// The same, and operations that are queued behind a callback do not wait for it.
  void abort(const std::string& reason = std::string());
  /// Gives the collectives so far that long to finish. The rest fail.
  void close(std::chrono::milliseconds patience);

 private:
  const std::shared_ptr<gloo::Context> context_;
  std::mutex timeoutMutex_;  // Messages read the context's timeout.
  std::atomic<bool> failed_ = false;
  Scheduler scheduler_;
  StartQueue queue_{*this};
};

}  // namespace regloo::python
