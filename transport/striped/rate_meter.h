#pragma once

#include <algorithm>
#include <utility>

#include "common/deadline.h"

namespace regloo::striped {

/// Tells a link that keeps a core busy from one that waits for the network. Pauses between calls
/// make any link look slow, so one fast stretch counts for a while.
class RateMeter {
 public:
  void add(size_t bytes) {
    bytes_ += bytes;
    if (bytes_ >= kStretchBytes) {
      const auto now = Clock::now();
      const bool fast = now - std::exchange(since_, now) < bytes_ * kSlowestByte;
      trust_ = fast ? kTrustedStretches : std::max(trust_ - 1, 0);
      bytes_ = 0;
    }
  }
  bool fast() const { return trust_ > 0; }

 private:
  // More than the buffers on the way take in at once.
  static constexpr size_t kStretchBytes = size_t{4} << 20;
  static constexpr std::chrono::nanoseconds kSlowestByte{2};
  static constexpr int kTrustedStretches = 8;

  size_t bytes_ = 0;
  Clock::time_point since_;
  int trust_ = 0;
};

}  // namespace regloo::striped
