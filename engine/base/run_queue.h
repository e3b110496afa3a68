#pragma once

#include "common/list.h"

namespace regloo {

class Task;

/// The tasks that can go on without waiting for anything.
class RunQueue {
 public:
  bool empty() const { return tasks_.empty(); }
  bool hasSeveral() const { return !empty() && &tasks_.front() != &tasks_.back(); }
  /// Runs each task once. One that is woken meanwhile waits for the next call.
  void runBatch();

 private:
  friend class Task;

  List<Task> tasks_;
};

/// Work that is run again each time that something wakes it.
class Task {
 public:
  explicit Task(RunQueue& queue) : queue_(queue) {}

  void wake() { queue_.tasks_.pushBack(hook_); }
  virtual void run() = 0;

 protected:
  ~Task() = default;
  void leaveRunQueue() { hook_.unlink(); }

 private:
  RunQueue& queue_;
  Hook<Task> hook_{this};
};

inline void RunQueue::runBatch() {
  if (!tasks_.empty()) {
    List<Task> batch;
    batch.take(tasks_);
    while (!batch.empty()) {
      batch.popFront().run();
    }
  }
}

}  // namespace regloo
