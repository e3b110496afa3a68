#pragma once

#include <sched.h>

#include "engine/base/engine_lock.h"

namespace regloo {

/// Polls in vain before a waiter starts to yield, unless ranks outnumber cores.
constexpr int kSpins = 128;

inline void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// The short wait that a thread may make with the engine's lock held and nothing else looked after.
class SpinWait {
 public:
  SpinWait(const EngineLock& lock, bool oversubscribed)
      : lock_(lock), spins_(oversubscribed ? 0 : kSpins) {}

  /// Whether it has only just begun to spin.
  bool fresh() const { return spins_ > kSpins - 16; }

  /// Pauses for a moment. Returns false once it is time to wait in earnest.
  bool pause() {
    if (spins_ > 0) {
      spins_--;
      relax();
      return true;
    }
    return yields_-- > 0 && !lock_.contended() && ::sched_yield() == 0;
  }

 private:
  const EngineLock& lock_;
  int spins_;
  int yields_ = 32;
};

}  // namespace regloo
