#pragma once

#include "common/deadline.h"
#include "common/list.h"

namespace regloo {

class Timer;

/// Arming a timer reads no clock and allocates nothing, as most calls end before it matters.
class TimerQueue {
 public:
  /// Checks the timers that are new or due. Returns when it must next be called.
  Deadline run(Clock::time_point now);
  /// Whether a timer has asked not to wait for the regular call of `run`.
  bool urgent() const { return urgent_; }

 private:
  friend class Timer;

  void collectDue(Clock::time_point now);

  List<Timer> due_;
  List<Timer> waiting_;
  Deadline earliest_ = kNever;  // None of those is due before.
  Deadline nextScan_{};
  bool urgent_ = false;
};

class Timer {
 public:
  explicit Timer(TimerQueue& queue) : queue_(queue) {}

  /// Has `check` called when the engine next looks at the time.
  void checkSoon() {
    hook_.unlink();
    queue_.due_.pushBack(hook_);
  }
  /// The same, and has the engine do that now.
  void checkNow() {
    checkSoon();
    queue_.urgent_ = true;
  }

  Deadline checkAt{};

 protected:
  ~Timer() = default;
  void disarm() { hook_.unlink(); }

 private:
  friend class TimerQueue;

  /// Sets `checkAt` anew. It may instead disarm or destroy any timer.
  virtual void check(Clock::time_point now) = 0;

  TimerQueue& queue_;
  Hook<Timer> hook_{this};
};

}  // namespace regloo
