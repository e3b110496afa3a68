#pragma once

#include <algorithm>

#include "engine/pack/pace_meter.h"

namespace regloo {

/// Decides whether to pack the next frame for one link, if that is optional. It pays while it
/// saves bytes, and takes less time than the receiver waits for the link. Unpacking is quicker.
class PackingPolicy {
 public:
  static constexpr size_t kLeastFrameBytes = 4096;

  /// As the receiver's PaceMeter has it.
  void setPace(Pace pace) { pace_ = pace; }
  bool mayPay(size_t bytes) const { return pace_ > Pace::zero() && bytes >= kLeastFrameBytes; }

  /// After frames that did not pay, it lets more and more go by.
  bool takeTurn() {
    const bool due = skips_ == 0;
    skips_ -= due ? 0 : 1;
    return due;
  }

  void record(size_t plain, size_t packed, Clock::duration time) {
    // A time that has jumped is likelier to be the scheduler's doing than the data's.
    const Pace cost = Pace(time) / plain;
    cost_ = cost_ == Pace::zero() ? cost : std::min(cost, cost_ * kMostRise);
    const bool paid = packed < plain - plain / 32 && cost_ < pace_;
    skips_ = paid ? 0 : backOff_;
    backOff_ = paid ? 0 : std::min(2 * backOff_ + 1, kMostSkips);
  }

 private:
  static constexpr double kMostRise = 1.25;
  static constexpr int kMostSkips = 15;

  Pace pace_{};
  Pace cost_{};
  int skips_ = 0;
  int backOff_ = 0;
};

}  // namespace regloo
