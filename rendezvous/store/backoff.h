#pragma once

#include <chrono>
#include <random>

namespace regloo {

/// Paces a polling loop. Pauses start short, so that a prompt peer is seen promptly, and grow to a
/// cap. They are jittered, so that ranks that started together do not poll a server together.
class Backoff {
 public:
  /// The timeout runs from now, and may be gloo::kNoTimeout.
  explicit Backoff(std::chrono::milliseconds timeout);

  /// Sleeps until the next poll is due, or returns false at once if the timeout has passed.
  bool pause();

 private:
  using Seconds = std::chrono::duration<double>;  // No timeout overflows it.

  std::chrono::steady_clock::time_point start_;
  Seconds timeout_;
  Seconds interval_;
  std::minstd_rand random_;
};

}  // namespace regloo
