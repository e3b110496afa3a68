#pragma once

#include <csignal>
#include <cstdint>
#include <functional>
#include <thread>

namespace regloo {

/// Holds some signals back from the calling thread while it lives.
class SignalsBlocked {
 public:
  explicit SignalsBlocked(const sigset_t& signals) {
    ::pthread_sigmask(SIG_BLOCK, &signals, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

/// Gives the calling thread the shortest time slice while it lives. From Linux 6.12, such a thread
/// need not wait for another's slice to end when it wakes. Its share of the processor is the same.
class ShortTimeSlice {
 public:
  ShortTimeSlice();
  ShortTimeSlice(const ShortTimeSlice&) = delete;
  ShortTimeSlice& operator=(const ShortTimeSlice&) = delete;
  ~ShortTimeSlice();

 private:
  uint64_t previous_;  // In nanoseconds, or 0 if nothing was changed.
};

/// Starts a thread that leaves the application's signals to the application's threads. `name` has
/// at most 15 characters, and `body` must not throw. Throws an IoException if the system refuses.
std::thread startThread(const char* name, std::function<void()> body);

}  // namespace regloo
