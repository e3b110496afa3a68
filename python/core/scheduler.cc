#include "python/core/scheduler.h"

#include <utility>

#include "python/core/completer.h"

// No reference to an operation is dropped under the mutex, as releasing a tensor may take the GIL.
namespace regloo::python {

bool Scheduler::admit(const Pointer& operation, bool offers) {
  const std::lock_guard guard(mutex_);
  Operation& admitted = *operation;
  admitted.links_.self = operation;
  if (admitted.finishesInOrder()) {
    takePosition(operation);
  } else if (admitted.isMessage()) {
    takeRoute(operation);
  }
  for (const Pointer& earlier : admitted.prerequisites_) {
    link(*earlier, earlier->links_.startAfterEnd, operation);
  }
  const bool receives = admitted.kind_ == Operation::Kind::Receive;
  for (Operation* const earlier : accesses_.add(admitted.accesses_, &admitted)) {
    link(*earlier, receives ? earlier->links_.stepAfterEnd : earlier->links_.startAfterEnd,
         operation);
  }
  if (admitted.timed_) {
    timePredecessors(admitted);
  }
  if (admitted.attended_ && admitted.finishesInOrder()) {
    followThrough(admitted.links_.position - 1);
  }
  admitted.delayed_ = !offers || admitted.startBlockers_ > 1;
  if (admitted.delayed_) {
    unblock(operation, admitted.startBlockers_);
  } else {
    admitted.startBlockers_--;
  }
  noteChange();
  return !admitted.delayed_;
}

void Scheduler::takePosition(const Pointer& operation) {
  const bool isBarrier = operation->kind_ == Operation::Kind::Barrier;
  // The collective that last had its tag must have made all its calls.
  if (unfinished_.size() >= (isBarrier ? 1 : kTags)) {
    operation->links_.awaitsEarlier = true;
    operation->startBlockers_++;
    followThrough(positions_);
  }
  unfinished_.push_back(operation);
  operation->links_.position = ++positions_;
  if (operation->kind_ != Operation::Kind::Marker) {
    operation->tag_ = 1 + collectives_++ % kTags;
  }
}

bool Scheduler::releaseTag(uint32_t tag) {
  const std::lock_guard guard(mutex_);
  const bool latest = tag == 1 + (collectives_ - 1) % kTags;
  collectives_ -= latest ? 1 : 0;
  return latest;
}

void Scheduler::takeRoute(const Pointer& message) {
  const Operation::Route& route = message->route_;
  for (auto entry = unstarted_.lower_bound({route.kind, route.tag, gloo::kAnySource});
       entry != unstarted_.end() && entry->first.kind == route.kind &&
       entry->first.tag == route.tag;
       ++entry) {
    if (route.competesWith(entry->first)) {
      link(*entry->second, entry->second->links_.startAfterStart, message);
    }
  }
  unstarted_[route] = message.get();
}

void Scheduler::link(Operation& earlier, std::vector<Pointer>& successors, const Pointer& later) {
  if (earlier.links_.ended || (!successors.empty() && successors.back() == later)) {
    return;
  }
  const bool untilEnd = &successors != &earlier.links_.startAfterStart;
  later->links_.predecessors.push_back({earlier.shared_from_this(), untilEnd});
  successors.push_back(later);
  (&successors == &earlier.links_.stepAfterEnd ? later->stepBlockers_ : later->startBlockers_)++;
  follow(earlier);
}

void Scheduler::follow(Operation& operation) {
  if (!operation.followed_.exchange(true)) {
    completer::post([self = operation.shared_from_this()] { self->follow(); });
  }
}

void Scheduler::unblock(const Pointer& operation, std::atomic<size_t>& blockers) {
  if (--blockers == 0) {
    operation->followed_ = true;
    completer::post([operation] { operation->resume(); });
  }
}

void Scheduler::onStart(Operation& message) {
  std::vector<Pointer> successors;
  const std::lock_guard guard(mutex_);
  message.links_.started = true;
  if (const auto entry = unstarted_.find(message.route_);
      entry != unstarted_.end() && entry->second == &message) {
    unstarted_.erase(entry);
  }
  successors.swap(message.links_.startAfterStart);
  for (const Pointer& later : successors) {
    unblock(later, later->startBlockers_);
  }
  noteChange();
}

void Scheduler::onEnd(Operation& operation) {
  Pointer self;
  std::vector<Operation::Predecessor> predecessors;
  std::vector<Pointer> starting;
  std::vector<Pointer> stepping;
  std::vector<Pointer> finished;
  const std::lock_guard guard(mutex_);
  Operation::Links& links = operation.links_;
  links.ended = true;
  accesses_.remove(operation.accesses_);
  self.swap(links.self);
  predecessors.swap(links.predecessors);
  starting.swap(links.startAfterEnd);
  stepping.swap(links.stepAfterEnd);
  for (const Pointer& later : starting) {
    unblock(later, later->startBlockers_);
  }
  for (const Pointer& later : stepping) {
    unblock(later, later->stepBlockers_);
  }
  if (operation.finishesInOrder()) {
    finishInOrder(operation, finished);
  } else {
    finish(self, operation.error_);
  }
  noteChange();
}

void Scheduler::finishInOrder(const Operation& ended, std::vector<Pointer>& finished) {
  for (; !unfinished_.empty() && unfinished_.front()->links_.ended; unfinished_.pop_front()) {
    const Pointer& first = unfinished_.front();
    if (first.get() != &ended) {
      finished.push_back(first);
    }
    if (first->groupFailed_ && !failure_) {
      failure_ = first->error_;
    }
    // Whoever waits only for a later collective must not take this one's output for good.
    finish(first, first->error_ ? first->error_ : failure_);
  }
  if (!unfinished_.empty() && std::exchange(unfinished_.front()->links_.awaitsEarlier, false)) {
    unblock(unfinished_.front(), unfinished_.front()->startBlockers_);
  }
}

void Scheduler::finish(const Pointer& operation, std::exception_ptr outcome) {
  operation->outcome_ = std::move(outcome);
  operation->finished_ = true;
  if (operation->attended_) {
    if (operation->finishesInOrder()) {
      unannounced_.push_back(operation);
      anyUnannounced_ = true;
    }
    completer::post([operation] { operation->announce(); });
  }
}

void Scheduler::announceThrough(const Operation& operation) {
  if (!anyUnannounced_) {
    return;
  }
  // An entry stays until it has been announced, so that no other thread gets past it.
  for (Pointer first;;) {
    const Pointer announced = std::move(first);
    std::unique_lock lock(mutex_);
    if (!unannounced_.empty() && unannounced_.front() == announced) {
      unannounced_.pop_front();
      anyUnannounced_ = !unannounced_.empty();
    }
    if (unannounced_.empty() || unannounced_.front()->links_.position > operation.links_.position) {
      return;
    }
    first = unannounced_.front();
    lock.unlock();
    first->onAnnounce();
  }
}

void Scheduler::followEarlier(const Operation& operation) {
  const std::lock_guard guard(mutex_);
  if (operation.links_.position > 0) {
    followThrough(operation.links_.position - 1);
  }
}

bool Scheduler::followAll() {
  const std::lock_guard guard(mutex_);
  followThrough(positions_);
  return !unfinished_.empty();
}

void Scheduler::followThrough(uint64_t position) {
  const uint64_t finished = positions_ - unfinished_.size();
  followedThrough_ = std::max(followedThrough_, finished);
  for (; followedThrough_ < position; followedThrough_++) {
    follow(*unfinished_[followedThrough_ - finished]);
  }
}

void Scheduler::startClock(Operation& operation) {
  const std::lock_guard guard(mutex_);
  operation.timed_ = true;
  timePredecessors(operation);
}

void Scheduler::timePredecessors(const Operation& operation) {
  std::vector<Operation::Predecessor> pending = operation.links_.predecessors;
  while (!pending.empty()) {
    Operation& earlier = *pending.back().operation;
    pending.pop_back();
    if (!earlier.links_.ended && !earlier.timed_.exchange(true)) {
      completer::post([self = earlier.shared_from_this()] { self->applyTimeout(); });
      const auto& more = earlier.links_.predecessors;
      pending.insert(pending.end(), more.begin(), more.end());
    }
  }
}

std::optional<Operation::Predecessor> Scheduler::blockerOf(Operation& operation) {
  const std::lock_guard guard(mutex_);
  Operation::Links& links = operation.links_;
  for (; links.cleared < links.predecessors.size(); links.cleared++) {
    if (!links.predecessors[links.cleared].hasCleared()) {
      return links.predecessors[links.cleared];
    }
  }
  // One that is still queued follows a callback, which follows a collective.
  const bool followsEarlier = links.ended ? links.position > 0 : links.awaitsEarlier || !links.self;
  if (followsEarlier && !operation.finished_ && !unfinished_.empty()) {
    return Operation::Predecessor{unfinished_.front(), true};
  }
  return std::nullopt;
}

bool Scheduler::awaitChange(uint64_t seen, std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return changes_ != seen; });
}

void Scheduler::noteChange() {
  changes_++;
  changed_.notify_all();
}

}  // namespace regloo::python
