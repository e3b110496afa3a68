#include "engine/base/callback_thread.h"

#include <condition_variable>
#include <mutex>

#include "os/logging.h"
#include "os/thread.h"

namespace regloo {

class CallbackThread::Queue {
 public:
  void push(Tasks& tasks) {
    const std::lock_guard guard(mutex_);
    tasks_.splice(tasks_.end(), tasks);
    changed_.notify_one();
  }

  void close() {
    const std::lock_guard guard(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  void serve() {
    for (Tasks batch = take(); !batch.empty(); batch = take()) {
      for (; !batch.empty(); batch.pop_front()) {
        try {
          batch.front()();
        } catch (const std::exception& error) {
          logError("A completion callback threw", error.what());
        } catch (...) {
          logError("A completion callback threw", "something other than a std::exception");
        }
      }
    }
  }

 private:
  /// Empty only at the end.
  Tasks take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return closed_ || !tasks_.empty(); });
    Tasks batch;
    batch.swap(tasks_);
    return batch;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Tasks tasks_;
  bool closed_ = false;
};

CallbackThread::~CallbackThread() {
  if (!thread_.joinable()) {
    return;
  }
  queue_->close();
  // A callback may have held the last reference to the engine.
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

void CallbackThread::ensureStarted() {
  if (!thread_.joinable()) {
    queue_ = std::make_shared<Queue>();
    thread_ = startThread(name_, [queue = queue_] { queue->serve(); });
  }
}

void CallbackThread::post(Tasks& tasks) noexcept {
  if (!tasks.empty()) {
    queue_->push(tasks);
  }
}

}  // namespace regloo
