#include "python/core/start_queue.h"

#include <algorithm>
#include <set>
#include <utility>

#include "gloo/common/utils.h"
#include "python/core/completer.h"
#include "python/core/group.h"

// No entry is dropped under the mutex, as releasing a tensor or a callback may take the GIL.
namespace regloo::python {
namespace {

constexpr std::chrono::milliseconds kCheckInterval{250};

std::atomic<uint64_t> logicalClock = 0;
thread_local const StartQueue::Scope* currentScope = nullptr;

}  // namespace

struct StartQueue::Place {
  std::shared_ptr<Group> group;
  uint64_t time = 0;
  std::optional<Entries::iterator> entry;  // While it is in the queue.
  std::function<void()> callback;
  bool ready = false;           // The callback has been triggered, but not yet posted.
  std::shared_ptr<Place> next;  // The same callback's place in another group.
};

StartQueue::Scope::Scope(std::shared_ptr<Place> place)
    : place_(std::move(place)), time_(place_->time), outer_(std::exchange(currentScope, this)) {}

StartQueue::Scope::Scope(uint64_t time) : time_(time), outer_(std::exchange(currentScope, this)) {}

StartQueue::Scope::~Scope() {
  currentScope = outer_;
  for (Place* place = place_.get(); place != nullptr; place = place->next.get()) {
    place->group->queue().leave(*place);
  }
}

uint64_t StartQueue::logicalTime() {
  return currentScope != nullptr ? currentScope->time_ : ++logicalClock;
}

const StartQueue::Place* StartQueue::ownPlaces() {
  return currentScope != nullptr ? currentScope->place_.get() : nullptr;
}

StartQueue::Entries::iterator StartQueue::ownPosition() {
  for (const Place* place = ownPlaces(); place != nullptr; place = place->next.get()) {
    if (place->group.get() == &group_) {
      return place->entry.value_or(entries_.end());
    }
  }
  return entries_.end();
}

bool StartQueue::submit(const std::shared_ptr<Operation>& operation) {
  std::unique_lock lock(mutex_);
  const auto position = ownPosition();
  const bool queues = mustQueue(*operation, position);
  if (!isInTime(*operation, logicalTime(), position != entries_.end(), queues)) {
    lock.unlock();
    rejectAsLate(*operation);
  }
  if (!queues) {
    return group_.scheduler().admit(operation, /*offers=*/true);
  }
  if (!watching_) {
    scheduleCheck();
  }
  entries_.insert(position, {operation, nullptr, Clock::now()});
  return false;
}

bool StartQueue::mustQueue(const Operation& operation, Entries::iterator position) {
  if (open_ || operation.finishesInOrder()) {
    return !open_ && position != entries_.begin();
  }
  return std::any_of(entries_.begin(), position, [&](const Entry& entry) {
    const Operation* const earlier = entry.operation.get();
    return earlier != nullptr &&
           ((operation.isMessage() && operation.route_.competesWith(earlier->route_)) ||
            conflict(operation.accesses_, earlier->accesses_));
  });
}

// Calls of different names are never mistaken for each other: the library reports the mismatch.
bool StartQueue::isInTime(const Operation& operation, uint64_t time, bool hasPlace, bool queues) {
  if (open_ || operation.kind_ == Operation::Kind::Marker ||
      operation.kind_ == Operation::Kind::Local) {
    return true;
  }
  if (!operation.isMessage()) {
    uint64_t& latest = collectiveTimes_[operation.name()];
    latest = std::max(latest, time);
    return hasPlace || latest == time;
  }
  if (entries_.empty()) {
    return true;
  }
  // A message that queues keeps its order. One that passes may overtake a callback's.
  if (!queues) {
    uint64_t& latest = messageTimes_[operation.route_];
    latest = std::max(latest, time);
  }
  return !hasPlace || std::ranges::none_of(messageTimes_, [&](const auto& route) {
    return route.second > time && route.first.competesWith(operation.route_);
  });
}

void StartQueue::rejectAsLate(const Operation& operation) {
  const std::string cause = gloo::MakeString(
      "a future's callback started ", operation.name(), " after a later ", operation.name(),
      " of the same group, so ranks may have started them in different orders. ",
      operation.isMessage()
          ? "Give the callback's messages a tag of their own"
          : "Attach the callback to the future of one of this group's collectives, with that "
            "future's own `then`, or give the callback a group of its own");
  group_.abort(cause);
  throw gloo::IoException(gloo::MakeString("On rank ", group_.context().rank, " (",
                                           gloo::getHostname(), ") ", cause, "."));
}

std::function<void()> StartQueue::defer(std::function<void()> callback,
                                        std::vector<StartQueue*> others) {
  const auto place = std::make_shared<Place>();
  place->callback = std::move(callback);
  std::function<void()> trigger = [place] {
    StartQueue& queue = place->group->queue();
    const std::lock_guard guard(queue.mutex_);
    place->ready = true;
    queue.runIfDue(place);
  };
  insert(place);
  for (const Place* outer = ownPlaces(); outer != nullptr; outer = outer->next.get()) {
    if (StartQueue& other = outer->group->queue(); other.holds(*outer)) {
      others.push_back(&other);
    }
  }
  for (StartQueue* const other : std::set(others.begin(), others.end())) {
    if (other != this) {
      auto further = std::make_shared<Place>();
      other->insert(further);
      further->next = std::move(place->next);
      place->next = std::move(further);
    }
  }
  return trigger;
}

bool StartQueue::holds(const Place& place) {
  const std::lock_guard guard(mutex_);
  return place.entry.has_value();
}

void StartQueue::insert(const std::shared_ptr<Place>& place) {
  place->group = group_.shared_from_this();
  const std::lock_guard guard(mutex_);
  const auto position = ownPosition();
  place->time = logicalTime();
  if (!open_) {
    place->entry = entries_.insert(position, {nullptr, place, {}});
  }
}

void StartQueue::leave(Place& place) noexcept {
  Entries dropped;
  try {
    const std::lock_guard guard(mutex_);
    remove(place, dropped);
  } catch (const std::exception&) {
    group_.failContext("it ran out of memory while starting queued calls");
  }
}

void StartQueue::remove(Place& place, Entries& dropped) {
  if (const auto entry = std::exchange(place.entry, std::nullopt)) {
    dropped.splice(dropped.end(), entries_, *entry);
    drain(dropped);
  }
}

void StartQueue::drain(Entries& dropped) {
  if (watching_) {
    lastProgress_ = Clock::now();
  }
  while (!entries_.empty() && (open_ || entries_.front().operation)) {
    dropped.splice(dropped.end(), entries_, entries_.begin());
    if (const Entry& entry = dropped.back(); entry.operation) {
      group_.scheduler().admit(entry.operation, /*offers=*/false);
    } else {
      entry.place->entry.reset();
      runIfDue(entry.place);
    }
  }
  if (entries_.empty()) {
    messageTimes_.clear();
  } else {
    runIfDue(entries_.front().place);
  }
}

void StartQueue::runIfDue(const std::shared_ptr<Place>& place) {
  if (place->ready && (!place->entry || *place->entry == entries_.begin())) {
    completer::post([place] {
      const std::function<void()> callback = std::move(place->callback);
      const Scope scope(place);
      callback();
    });
    place->ready = false;
  }
}

void StartQueue::open() {
  Entries dropped;
  const std::lock_guard guard(mutex_);
  open_ = true;
  drain(dropped);
}

void StartQueue::scheduleCheck() {
  completer::postAt(Clock::now() + kCheckInterval, [weak = group_.weak_from_this()] {
    if (const std::shared_ptr<Group> group = weak.lock()) {
      group->queue().checkProgress();
    }
  });
  watching_ = true;
}

// Collectives in flight have timeouts of their own. With none, only a callback can be at fault.
void StartQueue::checkProgress() {
  std::unique_lock lock(mutex_);
  watching_ = false;
  const Clock::time_point now = Clock::now();
  if (std::ranges::none_of(entries_,
                           [](const Entry& entry) { return entry.operation != nullptr; })) {
    return;
  }
  if (group_.scheduler().followAll()) {
    lastProgress_ = now;
  }
  for (const Entry& entry : entries_) {
    const Operation* const queued = entry.operation.get();
    if (queued != nullptr && queued->timed_ && queued->timeout() != gloo::kNoTimeout &&
        std::chrono::floor<std::chrono::milliseconds>(now - std::max(lastProgress_, entry.since)) >=
            queued->timeout()) {
      const std::string cause = gloo::MakeString(
          "its ", queued->name(), " timed out after ", queued->timeout().count(),
          " ms behind a future's callback that has not returned. Collectives start only after the "
          "callbacks that were attached before them, so a callback must not wait for a later one");
      lock.unlock();
      return group_.abort(cause);
    }
  }
  scheduleCheck();
}

}  // namespace regloo::python
