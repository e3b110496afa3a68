#pragma once

#include "engine/base/engine_lock.h"
#include "engine/base/spin_backoff.h"

namespace regloo {

/// The short wait that a thread may make with the engine's lock held and nothing else looked after.
class SpinWait {
 public:
  SpinWait(const EngineLock& lock, WaitPolicy& policy) : lock_(lock), backoff_(policy, kLimits) {}
  // A copy just after its making stalls on the stores, which a small call notices.
  SpinWait(const SpinWait&) = delete;
  SpinWait& operator=(const SpinWait&) = delete;

  /// Whether it has only just begun to spin.
  bool fresh() const { return backoff_.fresh(); }

  /// Pauses for a moment. Returns false once it is time to wait in earnest.
  bool pause() { return backoff_.spin() || (!lock_.contended() && backoff_.pause(Clock::now())); }

 private:
  static constexpr SpinLimits kLimits{.spins = 128,
                                      .spinning = std::chrono::microseconds(10),
                                      .yielding = std::chrono::microseconds(100)};

  const EngineLock& lock_;
  SpinBackoff backoff_;
};

}  // namespace regloo
