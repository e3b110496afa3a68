#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "engine/base/spin_backoff.h"

namespace regloo {

/// A mutex whose holder can tell that others want it. The driver keeps it while it polls, which
/// costs nothing until another thread turns up.
class EngineLock {
 public:
  void lock() {
    if (!mutex_.try_lock()) {
      contenders_.fetch_add(1, std::memory_order_relaxed);
      lockInTurn();
      contenders_.fetch_sub(1, std::memory_order_relaxed);
    }
  }

  /// For a thread that may hold the lock itself, as one that calls `exit` in a signal handler may.
  bool tryLockFor(std::chrono::milliseconds patience) {
    // ThreadSanitizer does not know the call that takes the steady clock.
    const auto deadline = std::chrono::system_clock::now() + patience;
    contenders_.fetch_add(1, std::memory_order_relaxed);
    const std::unique_lock turn(turnstile_, deadline);
    const bool locked = turn && mutex_.try_lock_until(deadline);
    contenders_.fetch_sub(1, std::memory_order_relaxed);
    return locked;
  }

  void unlock() { mutex_.unlock(); }

  bool contended() const { return contenders_.load(std::memory_order_relaxed) > 0; }

  /// Lets a waiting thread have the lock for a moment, if there is one.
  void share() {
    if (contended()) {
      unlock();
      lockInTurn();
    }
  }

 private:
  // A driver lets others in within microseconds, which is sooner than a sleeper would wake.
  static void lockEagerly(std::timed_mutex& mutex) {
    constexpr int kTries = 256;
    for (int tries = 0; tries < kTries; tries++) {
      if (mutex.try_lock()) {
        return;
      }
      SpinBackoff::relax();
    }
    mutex.lock();
  }

  void lockInTurn() {
    lockEagerly(turnstile_);
    const std::lock_guard turn(turnstile_, std::adopt_lock);
    lockEagerly(mutex_);
  }

  std::timed_mutex mutex_;
  std::timed_mutex turnstile_;  // Held by the thread that is next.
  std::atomic<int> contenders_ = 0;
};

}  // namespace regloo
