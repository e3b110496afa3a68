#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

namespace detail {
class WorkState;
}

namespace regloo_api {

/// A call in flight. It progresses while its caller computes, and its buffers belong to the
/// library until it has finished. Copies refer to the same call; dropping them does not cancel it.
class GLOO_API Work {
 public:
  /// Receives null on success, and otherwise what `wait` would throw.
  using Callback = std::function<void(std::exception_ptr)>;

  /// Work that has already finished.
  Work() = default;
  explicit Work(std::shared_ptr<detail::WorkState> state);

  /// Blocks until the call has finished, and throws if it failed.
  void wait() const;

  /// As `wait`, but returns false if the call is still in flight after `patience`. It goes on.
  bool waitFor(std::chrono::milliseconds patience) const;

  /// Gives a call that is in flight this timeout in place of its own, counted from now.
  void setTimeout(std::chrono::milliseconds timeout) const;

  /// Tells, without blocking, whether the call has finished, and throws if it failed.
  bool test() const;

  /// Runs `callback` once the call has finished: now if it has, else on the device's callback
  /// thread, with no lock held. It may make further calls. `wait` does not wait for it.
  void then(Callback callback) const;

  /// The rank that a finished receive took its message from, and that message's size in bytes.
  int sourceRank() const;
  size_t receivedBytes() const;

 private:
  std::shared_ptr<detail::WorkState> state_;
};

}  // namespace regloo_api

GLOO_NAMESPACE_END
