#pragma once

#include <condition_variable>
#include <deque>

#include "python/core/access_index.h"
#include "python/core/operation.h"

namespace regloo::python {

/// Starts each of a group's operations once those that share its memory have ended, and finishes
/// collectives in order. Delays differ between ranks, so each collective has a tag of its own,
/// which depends only on the order of admission.
class Scheduler {
 public:
  /// Tags are used again, as the library keeps a count for each.
  static constexpr uint32_t kTags = 1 << 16;

  /// Returns whether the caller is to start the operation, which only one that `offers` can be.
  bool admit(const std::shared_ptr<Operation>& operation, bool offers);
  /// Gives the tag to the next collective, if it is the latest.
  bool releaseTag(uint32_t tag);
  void onStart(Operation& message);
  void onEnd(Operation& operation);

  /// Has the completer advance the collectives that must finish before this operation.
  void followEarlier(const Operation& operation);
  /// The same for all collectives. Returns whether there is an unfinished one.
  bool followAll();
  void startClock(Operation& operation);
  void announceThrough(const Operation& operation);

  // For a thread that waits.

  /// An operation that must move before this one can.
  std::optional<Operation::Predecessor> blockerOf(Operation& operation);
  /// Grows whenever an operation is admitted or ends, or a message starts.
  uint64_t changes() const { return changes_; }
  bool awaitChange(uint64_t seen, std::chrono::steady_clock::time_point deadline);

 private:
  using Pointer = std::shared_ptr<Operation>;

  void takePosition(const Pointer& operation);
  void takeRoute(const Pointer& message);
  static void link(Operation& earlier, std::vector<Pointer>& successors, const Pointer& later);
  static void follow(Operation& operation);
  static void unblock(const Pointer& operation, std::atomic<size_t>& blockers);
  static void timePredecessors(const Operation& operation);
  void finishInOrder(const Operation& ended, std::vector<Pointer>& finished);
  void finish(const Pointer& operation, std::exception_ptr outcome);
  void followThrough(uint64_t position);
  void noteChange();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<uint64_t> changes_ = 0;

  AccessIndex<Operation*> accesses_;
  std::map<Operation::Route, Operation*> unstarted_;  // The latest message of each route.
  std::deque<Pointer> unfinished_;                    // By position.
  std::deque<Pointer> unannounced_;                   // Finished and attended, by position.
  std::atomic<bool> anyUnannounced_ = false;
  uint64_t positions_ = 0;
  uint64_t followedThrough_ = 0;
  uint64_t collectives_ = 0;
  std::exception_ptr failure_;
};

}  // namespace regloo::python
