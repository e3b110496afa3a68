#include "cuda/housekeeper.h"

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "os/descriptor.h"
#include "os/logging.h"
#include "os/thread.h"

namespace regloo::cuda::housekeeper {
namespace {

class Thread {
 public:
  /// Never destroyed, as engines may outlive `main`.
  static Thread& instance() {
    static Thread& thread = *new Thread;
    return thread;
  }

  void post(std::function<void()> task) {
    if (generation_ == forkGeneration()) {
      const std::lock_guard guard(mutex_);
      tasks_.push_back(std::move(task));
      changed_.notify_all();
    }
  }

 private:
  static constexpr std::chrono::seconds kLastMoment{2};

  Thread() {
    startThread("regloo-cuda", [this] { serve(); }).detach();
    // The driver has started already, and so shuts down after this.
    std::atexit([] { instance().stop(); });
  }

  [[noreturn]] void serve() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [this] { return !tasks_.empty() && !stopped_; });
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      working_ = true;
      lock.unlock();
      try {
        task();
      } catch (const std::exception& error) {
        logError("GPU memory could not be mapped or freed", error.what());
      }
      task = nullptr;
      lock.lock();
      working_ = false;
      changed_.notify_all();
    }
  }

  void stop() {
    if (generation_ == forkGeneration()) {
      std::unique_lock lock(mutex_);
      stopped_ = true;
      changed_.wait_for(lock, kLastMoment, [this] { return !working_; });
    }
  }

  const uint32_t generation_ = forkGeneration();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  bool working_ = false;
  bool stopped_ = false;
};

}  // namespace

void start() {
  Thread::instance();
}

void post(std::function<void()> task) {
  Thread::instance().post(std::move(task));
}

}  // namespace regloo::cuda::housekeeper
