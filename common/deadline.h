#pragma once

#include <chrono>

#include "common/errors.h"
#include "gloo/common/error.h"

namespace regloo {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

constexpr Deadline kNever = Deadline::max();

inline void checkTimeout(std::chrono::milliseconds timeout) {
  if (timeout.count() < 0) {
    throwBadArgument(gloo::MakeString("The timeout is ", timeout.count(),
                                      " ms, but must be positive, or 0 to wait for ever."));
  }
}

/// `kNoTimeout`, and any timeout too long for the clock, gives `kNever`.
inline Deadline deadlineAfter(std::chrono::milliseconds timeout, Clock::time_point now) {
  const auto longest = std::chrono::duration_cast<std::chrono::milliseconds>(kNever - now);
  return timeout == gloo::kNoTimeout || timeout >= longest ? kNever : now + timeout;
}

inline Deadline deadlineAfter(std::chrono::milliseconds timeout) {
  return deadlineAfter(timeout, Clock::now());
}

}  // namespace regloo
