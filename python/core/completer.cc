#include "python/core/completer.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "gloo/common/logging.h"

namespace regloo::python::completer {
namespace {

using Clock = std::chrono::steady_clock;
using Tasks = std::list<std::function<void()>>;

class Pool {
 public:
  /// Never destroyed, as its threads outlive static objects.
  static Pool& instance() {
    static Pool* pool = [] {
      ::pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  void post(std::function<void()> task) {
    const std::lock_guard guard(mutex_);
    tasks_.push_back(std::move(task));
    summon();
  }

  void postAt(Clock::time_point time, std::function<void()> task) {
    const std::lock_guard guard(mutex_);
    if (!timer_.joinable()) {
      timer_ = std::thread([this] { keepTime(); });
    }
    later_.emplace(time, Tasks{std::move(task)});
    rescheduled_.notify_one();
  }

  bool hasBacklog() {
    const std::lock_guard guard(mutex_);
    return !tasks_.empty();
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    quiet_.wait_for(lock, kLastMoment, [this] { return running_ == 0; });
  }

 private:
  static constexpr std::chrono::milliseconds kOvertakeAfter{1};
  static constexpr std::chrono::seconds kLastMoment{2};
  static constexpr int kMostIdle = 2;

  void summon() {
    if (idle_ > 0) {
      return wanted_.notify_one();
    }
    try {
      std::thread([this] { serve(); }).detach();
      idle_++;
    } catch (const std::exception& error) {
      GLOO_ERROR("Futures are held up, as no thread can be started to complete them: ",
                 error.what(), ". Raise the limit on processes (`ulimit -u`, pids.max).");
    }
  }

  [[noreturn]] void keepTime() {
    ::pthread_setname_np(::pthread_self(), "regloo-timer");
    for (std::unique_lock lock(mutex_);;) {
      if (later_.empty()) {
        rescheduled_.wait(lock);
      } else if (const Clock::time_point due = later_.begin()->first; Clock::now() < due) {
        rescheduled_.wait_until(lock, due);
      } else {
        tasks_.splice(tasks_.end(), later_.extract(later_.begin()).mapped());
        summon();
      }
    }
  }

  void serve() {
    ::pthread_setname_np(::pthread_self(), "regloo-futures");
    std::unique_lock lock(mutex_);
    while (!tasks_.empty() || idle_ <= kMostIdle) {
      if (tasks_.empty() || stopped_) {
        wanted_.wait(lock);
      } else if (running_ > 0 && Clock::now() < lastStart_ + kOvertakeAfter) {
        wanted_.wait_until(lock, lastStart_ + kOvertakeAfter);
      } else {
        runNext(lock);
      }
    }
    idle_--;
  }

  void runNext(std::unique_lock<std::mutex>& lock) {
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lastStart_ = Clock::now();
    idle_--;
    running_++;
    if (!tasks_.empty()) {
      summon();
    }
    lock.unlock();
    try {
      task();
    } catch (const std::exception& error) {
      GLOO_ERROR("A future's callback threw: ", error.what());
    }
    task = nullptr;  // Releasing a tensor may take the GIL.
    lock.lock();
    idle_++;
    running_--;
    quiet_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable wanted_;
  std::condition_variable quiet_;
  std::condition_variable rescheduled_;
  Tasks tasks_;
  std::multimap<Clock::time_point, Tasks> later_;  // As lists, so that the timer allocates nothing.
  std::thread timer_;
  Clock::time_point lastStart_;
  int idle_ = 0;
  int running_ = 0;
  bool stopped_ = false;
};

}  // namespace

void post(std::function<void()> task) {
  Pool::instance().post(std::move(task));
}

bool hasBacklog() {
  return Pool::instance().hasBacklog();
}

void postAt(Clock::time_point time, std::function<void()> task) {
  Pool::instance().postAt(time, std::move(task));
}

void stop() {
  Pool::instance().stop();
}

}  // namespace regloo::python::completer
