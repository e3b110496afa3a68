#pragma once

#include <map>
#include <string_view>

#include "python/core/operation.h"

namespace regloo::python {

/// Puts a group's collectives in the order that they would have if every callback ran at the moment
/// when it is attached, as under NCCL. That order is the program's, and so the same on every rank.
///
/// A callback that cannot run yet takes a place in the queue. Later collectives wait behind it
/// until it has returned, and those that it makes itself go in front of it. Messages pass the
/// queue unless they share memory or a route with an operation in it.
///
/// A callback may also make a call where it has no place, as on another group. So each call has
/// a logical time: that at which its outermost callback was attached, or else the present. A
/// call that comes after a later one which it could be mistaken for fails the group.
class StartQueue {
 public:
  struct Place;

  /// While it lives, this thread's calls are those of a callback.
  class Scope {
   public:
    /// For callbacks that have no place, on a future that was made at that time.
    explicit Scope(uint64_t time);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    friend class StartQueue;
    /// Gives up the place at its end.
    explicit Scope(std::shared_ptr<Place> place);

    const std::shared_ptr<Place> place_;
    const uint64_t time_;
    const Scope* const outer_;
  };

  static uint64_t logicalTime();

  explicit StartQueue(Group& group) : group_(group) {}

  /// Returns whether the caller is to start the operation.
  bool submit(const std::shared_ptr<Operation>& operation);

  /// Takes a place for a callback. It runs on the completer once the result has been called, and
  /// all in front of it has left the queue. One that another callback attaches also takes a place
  /// wherever that one has, and any takes one in each of `others`.
  std::function<void()> defer(std::function<void()> callback, std::vector<StartQueue*> others = {});

  /// For a group that has failed: callbacks hold nothing up any more.
  void open();

 private:
  using Clock = std::chrono::steady_clock;

  /// An operation or a place.
  struct Entry {
    std::shared_ptr<Operation> operation;
    std::shared_ptr<Place> place;
    Clock::time_point since;
  };
  using Entries = std::list<Entry>;

  static const Place* ownPlaces();
  Entries::iterator ownPosition();
  bool holds(const Place& place);
  void insert(const std::shared_ptr<Place>& place);
  void leave(Place& place) noexcept;
  void remove(Place& place, Entries& dropped);
  bool mustQueue(const Operation& operation, Entries::iterator position);
  bool isInTime(const Operation& operation, uint64_t time, bool hasPlace, bool queues);
  [[noreturn]] void rejectAsLate(const Operation& operation);
  void drain(Entries& dropped);
  void runIfDue(const std::shared_ptr<Place>& place);
  void scheduleCheck();
  void checkProgress();

  Group& group_;
  std::mutex mutex_;
  Entries entries_;
  bool open_ = false;

  // The time of the latest collective of each name, and of each route while there are entries.
  std::map<std::string_view, uint64_t> collectiveTimes_;
  std::map<Operation::Route, uint64_t> messageTimes_;

  bool watching_ = false;
  Clock::time_point lastProgress_;
};

}  // namespace regloo::python
