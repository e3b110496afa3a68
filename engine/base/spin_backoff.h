#pragma once

#include <sched.h>

#include <algorithm>
#include <utility>

#include "common/deadline.h"

namespace regloo {

/// How long a wait may poll before it sleeps.
struct SpinLimits {
  int spins;  ///< The first ones, which read no clock.
  std::chrono::microseconds spinning;
  std::chrono::microseconds yielding;
};

/// What an engine knows of the cores that it waits on.
class WaitPolicy {
 public:
  bool oversubscribed = false;  ///< This machine has more ranks than cores.
  bool rationed = false;        ///< A quota charges this process for the time that it polls.

  bool mayYield(Clock::time_point now) const { return !rationed && !busy(now); }

  /// Whether other threads have lately been found to compute on these cores.
  bool busy(Clock::time_point now) const { return now < yieldsFrom_; }

  /// What is left of the limits on cores such as these.
  SpinLimits restrict(const SpinLimits& limits) {
    bool spins = !oversubscribed;
    if (wary_) {
      const auto now = Clock::now();
      wary_ = !mayYield(now);
      spins &= now >= spinsFrom_;
    }
    if (!spins) {
      return {0, {}, limits.yielding};
    }
    return {wary_ ? std::min(limits.spins, kWarySpins) : limits.spins, limits.spinning,
            limits.yielding};
  }

  /// Says that a wait has spun in vain. The peer may need this very core, so for a moment waits go
  /// straight to sleep.
  void noteFutileSpin(Clock::time_point now) {
    wary_ = true;
    spinsFrom_ = now + kTimeBetweenFutileSpins;
  }

  /// A yield is the cheapest way to let another waiting rank run, but hands a whole time slice to a
  /// thread that computes. So yields stop for a while if long ones come close together.
  void noteYield(Clock::time_point now, Clock::duration took) {
    if (took < kLongYield) {
      penalty_ = ++shortYields_ > kShortYieldsToForgive ? 0 : penalty_;
      return;
    }
    yieldsFrom_ = now + std::min<Clock::duration>(took * penalty_, kLongestAbstention);
    penalty_ = std::clamp(penalty_ * 4, 4, kHighestPenalty);
    shortYields_ = 0;
  }

 private:
  static constexpr std::chrono::microseconds kLongYield{500};
  static constexpr uint64_t kShortYieldsToForgive = 64;
  static constexpr int kHighestPenalty = 64;
  static constexpr std::chrono::seconds kLongestAbstention{2};
  static constexpr int kWarySpins = 20;
  static constexpr std::chrono::milliseconds kTimeBetweenFutileSpins{1};

  bool wary_ = false;  // Spares the usual wait a look at the clock.
  Clock::time_point spinsFrom_{};
  int penalty_ = 0;  // How long to abstain, as a multiple of what the next long yield takes.
  uint64_t shortYields_ = 0;
  Clock::time_point yieldsFrom_{};
};

/// The pauses between the polls of one wait. First come spins, which read no clock. Then come
/// yields if those are cheap, and else some more spins. After that the waiter should sleep.
class SpinBackoff {
 public:
  SpinBackoff(WaitPolicy& policy, const SpinLimits& limits)
      : policy_(policy), most_(limits), limits_(policy.restrict(limits)), spins_(limits_.spins) {}

  /// For when a poll has found something.
  void reset() {
    limits_ = policy_.restrict(most_);
    spins_ = limits_.spins;
    since_ = kNever;
  }
  /// Whether it has only just begun to spin.
  bool fresh() const { return spins_ > 0 && spins_ > limits_.spins - 16; }

  /// Returns false, without a pause, once the first spins are used up.
  bool spin() {
    if (spins_ == 0) {
      return false;
    }
    spins_--;
    relax();
    return true;
  }

  /// Follows the spins. Returns false, without a pause, once it is time to sleep.
  bool pause(Clock::time_point now) {
    since_ = std::min(since_, now);
    const bool yields = policy_.mayYield(now);
    if (now - since_ >= (yields ? limits_.yielding : limits_.spinning)) {
      return false;
    }
    if (yields) {
      ::sched_yield();
      policy_.noteYield(now, Clock::now() - now);
    } else {
      relax();
    }
    return true;
  }

  /// For when the waiter goes to sleep.
  void giveUp(Clock::time_point now) {
    if (std::exchange(limits_.spinning, {}).count() > 0 && !policy_.mayYield(now)) {
      policy_.noteFutileSpin(now);
    }
  }

  /// Since the first `pause`.
  Clock::duration waited(Clock::time_point now) const { return now - std::min(since_, now); }

  static void relax() {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

 private:
  WaitPolicy& policy_;
  const SpinLimits& most_;
  SpinLimits limits_;
  int spins_;
  Clock::time_point since_ = kNever;
};

}  // namespace regloo
