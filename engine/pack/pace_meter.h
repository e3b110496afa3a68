#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "common/deadline.h"

namespace regloo {

/// Time for each byte.
using Pace = std::chrono::duration<double, std::pico>;

/// Finds out how long a receiver waits for a link. A sender writes a frame at once, so a wait in
/// the middle of one is the link's doing, and is time that packing could save. A late sender, a
/// long round trip and a busy receiver all go unnoticed.
class PaceMeter {
 public:
  /// A shorter frame may arrive in one piece however slow the link is.
  static constexpr size_t kLeastFrameBytes = size_t{128} << 10;

  void beginFrame() {
    measuring_ = true;
    awaitedBytes_ = 0;
  }
  /// So many bytes of the frame have yet to arrive.
  void noteWait(size_t bytes, Clock::time_point now) {
    if (awaitedBytes_ == 0) {
      awaitedBytes_ = std::max(bytes, kLeastFrameBytes / 2);
      firstWait_ = now;
    }
    lastWait_ = now;
  }
  bool measuring() const { return measuring_; }
  void endFrame() {
    const Pace sample =
        awaitedBytes_ > 0 ? Pace(lastWait_ - firstWait_) / awaitedBytes_ : Pace::zero();
    // Packing itself leaves less time for waiting, and must not turn itself off for that.
    const int memory = sample < told_ ? 8 * kMemory : kMemory;
    average_ += (std::min(sample, kSlowest) - average_) / memory;
    measuring_ = false;
    missed_ = 0;
  }

  /// For a frame that would have been timed, had packing not made it too short. After many, the
  /// estimate falls just enough that the sender stops packing and the link can be timed again.
  void missFrame() {
    if (++missed_ == kMostMissed) {
      average_ = std::min(average_, 0.9 * kFastest);
    }
  }

  /// The pace to tell the sender, if it is far from the last. It is 0 for a fast link.
  std::optional<Pace> takeNews() {
    const Pace pace = average_ < kFastest ? Pace::zero() : average_;
    if (pace <= told_ * kTolerance && told_ <= pace * kTolerance) {
      return std::nullopt;
    }
    return told_ = pace;
  }

 private:
  static constexpr Pace kFastest{750};   // Some 10 Gbit/s. No packing keeps up with more.
  static constexpr Pace kSlowest{8000};  // So that a sender that is held up once counts for little.
  static constexpr int kMemory = 16;     // In frames.
  static constexpr size_t kMostMissed = 4096;
  static constexpr double kTolerance = 1.5;

  bool measuring_ = false;
  size_t awaitedBytes_ = 0;
  size_t missed_ = 0;
  Clock::time_point firstWait_;
  Clock::time_point lastWait_;
  Pace average_{};
  Pace told_{};
};

}  // namespace regloo
