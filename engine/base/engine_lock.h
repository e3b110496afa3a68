#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>
#include <mutex>

namespace regloo {

/// A mutex whose holder can tell that others want it. The driver keeps it while it polls, which
/// costs nothing until another thread turns up.
class EngineLock {
 public:
  void lock() {
    if (!mutex_.try_lock()) {
      contenders_.fetch_add(1, std::memory_order_relaxed);
      mutex_.lock();
      contenders_.fetch_sub(1, std::memory_order_relaxed);
    }
  }

  /// For a thread that may hold the lock itself, as one that calls `exit` in a signal handler may.
  bool tryLockUntil(std::chrono::steady_clock::time_point deadline) {
    contenders_.fetch_add(1, std::memory_order_relaxed);
    bool locked = false;
    while (!(locked = mutex_.try_lock()) && std::chrono::steady_clock::now() < deadline) {
      ::sched_yield();
    }
    contenders_.fetch_sub(1, std::memory_order_relaxed);
    return locked;
  }

  void unlock() { mutex_.unlock(); }

  bool contended() const { return contenders_.load(std::memory_order_relaxed) > 0; }

  /// Lets waiting threads have the lock for a moment, if there are any.
  void share() {
    if (contended()) {
      unlock();
      for (int turn = 0; turn < kMostYields && contended(); turn++) {
        ::sched_yield();
      }
      lock();
    }
  }

 private:
  static constexpr int kMostYields = 64;

  std::mutex mutex_;
  std::atomic<int> contenders_ = 0;
};

}  // namespace regloo
