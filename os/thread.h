#pragma once

#include <csignal>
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

/// Starts a thread that leaves the application's signals to the application's threads. `name` has
/// at most 15 characters, and `body` must not throw. Throws an IoException if the system refuses.
std::thread startThread(const char* name, std::function<void()> body);

}  // namespace regloo
