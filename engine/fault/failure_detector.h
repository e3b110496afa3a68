#pragma once

#include <atomic>
#include <string>

#include "engine/ops/operation_table.h"

namespace regloo {

/// Knows whether a group has ended and why, and whom to blame when a rank is gone.
///
/// A group fails when one of its own calls cannot finish. It then tells the first cause to its
/// neighbours and to the ranks that have used it, and they fail in turn if they need it or are in
/// the same call. An abort fails every rank at once.
class FailureDetector {
 public:
  FailureDetector(Roster& roster, OperationTable& operations, OutOfMemoryLatch& oom)
      : roster_(roster), operations_(operations), oom_(oom) {}

  /// It needs no lock.
  bool closed() const { return closed_; }
  bool aborted() const { return aborted_; }
  /// The earliest failure that this rank has seen or heard of.
  const Cause& firstCause() const { return firstCause_; }
  /// Throws an IoException with the reason, if the group is closed.
  void requireOpen() const {
    if (closed_) {
      throwClosed();
    }
  }

  void close() noexcept;
  /// `culprit` is the operation that cannot finish, if there is one.
  void fail(const Cause& cause, const Operation* culprit = nullptr);
  /// Fails the group if it is in this call.
  void failCall(const Key& key, const Cause& cause);
  /// Fails the group on every rank.
  void abort(const Cause& cause);
  void onLeave(Member& member, const FrameHeader& header, const Cause& cause);

  /// For an operation that needs the rank. It fails now, or once its cause is known.
  void onRankGone(Operation& operation, int rank);
  /// For an operation that has thrown the exception in flight.
  void onUserException(Operation& operation);
  /// For a rank that is gone: what to report, and from when, as a better cause may yet arrive.
  Cause causeOfAbsence(int rank);
  Deadline blameTime(int rank, Clock::time_point now);

 private:
  [[noreturn]] void throwClosed() const;
  void noteCause(const Cause& cause);
  bool seemsToRun(const Member& member);
  void sendLeave(const Key& key, uint8_t flags);
  void endOperations(const Cause& reason);
  std::exception_ptr errorFor(const Operation& operation, const Cause& reason) const;

  Roster& roster_;
  OperationTable& operations_;
  OutOfMemoryLatch& oom_;
  std::atomic<bool> closed_ = false;
  bool aborted_ = false;
  Cause reason_;  // Why it closed.
  Cause firstCause_;
};

}  // namespace regloo
