#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "engine/base/spin_backoff.h"
#include "os/futex_mutex.h"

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
    const auto deadline = std::chrono::steady_clock::now() + patience;
    contenders_.fetch_add(1, std::memory_order_relaxed);
    const bool hasTurn = lockBy(turnstile_, deadline);
    const bool locked = hasTurn && lockBy(mutex_, deadline);
    if (hasTurn) {
      turnstile_.unlock();
    }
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
  static void lockEagerly(FutexMutex& mutex) {
    constexpr int kTries = 256;
    for (int tries = 0; tries < kTries; tries++) {
      if (mutex.try_lock()) {
        return;
      }
      SpinBackoff::relax();
    }
    mutex.lock();
  }

  static bool lockBy(FutexMutex& mutex, std::chrono::steady_clock::time_point deadline) {
    while (!mutex.try_lock()) {
      if (std::chrono::steady_clock::now() >= deadline) {
        return false;
      }
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return true;
  }

  void lockInTurn() {
    lockEagerly(turnstile_);
    const std::lock_guard turn(turnstile_, std::adopt_lock);
    lockEagerly(mutex_);
  }

  FutexMutex mutex_;
  FutexMutex turnstile_;  // Held by the thread that is next.
  std::atomic<int> contenders_ = 0;
};

}  // namespace regloo
