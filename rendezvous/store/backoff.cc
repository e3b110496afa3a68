#include "rendezvous/store/backoff.h"

#include <algorithm>
#include <thread>

#include "gloo/common/error.h"

namespace regloo {
namespace {

constexpr std::chrono::microseconds kFirstInterval{50};
constexpr std::chrono::milliseconds kLongestInterval{50};
constexpr double kGrowth = 1.25;  // Polling adds at most about a quarter to a wait.

}  // namespace

Backoff::Backoff(std::chrono::milliseconds timeout)
    : start_(std::chrono::steady_clock::now()),
      timeout_(timeout == gloo::kNoTimeout ? Seconds::max() : Seconds(timeout)),
      interval_(kFirstInterval),
      random_(std::random_device()()) {}

bool Backoff::pause() {
  const Seconds left = timeout_ - (std::chrono::steady_clock::now() - start_);
  if (left <= Seconds::zero()) {
    return false;
  }
  const double jitter = std::uniform_real_distribution(0.5, 1.0)(random_);
  std::this_thread::sleep_for(std::min(interval_ * jitter, left));
  interval_ = std::min<Seconds>(interval_ * kGrowth, kLongestInterval);
  return true;
}

}  // namespace regloo
