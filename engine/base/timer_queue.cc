#include "engine/base/timer_queue.h"

#include <algorithm>

namespace regloo {
namespace {

// Many times what a scan takes, so that scans cost a small share of the time however many wait.
constexpr std::chrono::microseconds kPauseForEachTimer{1};

}  // namespace

Deadline TimerQueue::run(Clock::time_point now) {
  if (std::max(earliest_, nextScan_) <= now) {
    collectDue(now);
  }
  while (!due_.empty()) {
    Timer& timer = due_.popFront();
    waiting_.pushBack(timer.hook_);
    timer.check(now);
    // The timer may be gone. If it still waits, it is the last of the list.
    if (!waiting_.empty()) {
      earliest_ = std::min(earliest_, waiting_.back().checkAt);
    }
  }
  urgent_ = false;
  return std::max(earliest_, nextScan_);
}

void TimerQueue::collectDue(Clock::time_point now) {
  earliest_ = kNever;
  nextScan_ = now;
  waiting_.forEach([&](Timer& timer) {
    nextScan_ += kPauseForEachTimer;
    if (timer.checkAt <= now) {
      timer.checkSoon();
    } else {
      earliest_ = std::min(earliest_, timer.checkAt);
    }
  });
}

}  // namespace regloo
