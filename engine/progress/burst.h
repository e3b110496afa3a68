#pragma once

#include <utility>

#include "common/deadline.h"

namespace regloo {

/// Notices calls that are started in quick succession. Holding them back for a moment lets them
/// share system calls and wake-ups.
class Burst {
 public:
  /// Whether a call that starts now, with others in flight, should wait for those that follow it.
  bool holdsBack(Clock::time_point now) {
    length_ = now - std::exchange(latest_, now) < kLongestGap ? length_ + 1 : 0;
    if (length_ < kLeastLength || now - sent_ > kLongestDelay) {
      sent_ = now;
      return false;
    }
    return true;
  }

 private:
  static constexpr std::chrono::microseconds kLongestGap{40};
  static constexpr std::chrono::microseconds kLongestDelay{200};
  // A few calls are more often an exchange with neighbours, and followed by computation.
  static constexpr size_t kLeastLength = 2;

  size_t length_ = 0;
  Clock::time_point latest_{};
  Clock::time_point sent_{};
};

}  // namespace regloo
