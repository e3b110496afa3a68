#include "python/core/operation.h"

#include <bit>
#include <utility>

#include "python/core/completer.h"
#include "python/core/group.h"

namespace regloo::python {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kLongestHelp{1};

bool hasFailed(const gloo::Work& call) {
  try {
    call.test();
    return false;
  } catch (const std::exception&) {
    return true;
  }
}

bool endsBy(const gloo::Work& call, Clock::time_point deadline) {
  try {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    return left.count() > 0 && call.waitFor(left);
  } catch (const std::exception&) {
    if (!hasFailed(call)) {
      throw;  // The wait itself has failed, as it does in a forked child.
    }
    return true;
  }
}

}  // namespace

bool Operation::Route::competesWith(const Route& other) const {
  return kind == other.kind && tag == other.tag &&
         (peer == other.peer || peer == gloo::kAnySource || other.peer == gloo::kAnySource);
}

Operation::Operation(std::shared_ptr<Group> group, Kind kind, const char* name,
                     std::chrono::milliseconds timeout)
    : group_(std::move(group)),
      kind_(kind),
      name_(name),
      timeout_(timeout),
      timed_(kind == Kind::Collective || kind == Kind::Barrier) {}

gloo::Context& Operation::context() const {
  return group_->context();
}

void Operation::uses(Access access) {
  if (!submitted_ && access.region.extent() > 0) {
    accesses_.push_back(std::move(access));
  }
}

void Operation::onStart(Step step) {
  if (submitted_) {
    step();
  } else {
    starts_.push_back(std::move(step));
  }
}

void Operation::add(gloo::Call call) {
  call.tag = tag_;
  call.timeout = timeout_;
  calls_.reserve(std::bit_ceil(calls_.size() + 1));  // Once it has started, nothing may throw.
  track(awaited_ ? context().startAwaited(call) : context().start(call), call.stream.isQueued());
}

void Operation::track(gloo::Work call, bool queued) {
  calls_.push_back(queued ? gloo::Work() : call);
  if (queued) {
    queuedCalls_.push_back(std::move(call));
  }
}

void Operation::checkQueuedCalls() const try {
  std::ranges::for_each(queuedCalls_, &gloo::Work::test);
} catch (const std::exception&) {
  group_->noteFailure();
  std::rethrow_exception(translate());
}

void Operation::addMessage(const void* data, size_t bytes, gloo::DeviceStream stream,
                           gloo::DataType type) {
  calls_.reserve(calls_.size() + 1);
  track(group_->startMessage(route_, data, bytes, type, stream), stream.isQueued());
  if (timed_) {
    calls_.back().setTimeout(timeout_);
  } else {
    untimed_ = calls_.back();
    untimed_.setTimeout(gloo::kNoTimeout);
  }
}

void Operation::submit(bool awaited) {
  submitted_ = true;
  if (!group_->queue().submit(shared_from_this())) {
    return;
  }
  std::unique_lock lock(mutex_);
  if (!started_) {
    awaited_ = awaited && starts_.size() == 1;
    start();
  }
  // Other ranks may be waiting for a step.
  const bool needsAttention = startError_ || (!awaited && !steps_.empty());
  lock.unlock();
  if (needsAttention) {
    attend();
  }
  if (startError_) {
    std::rethrow_exception(startError_);
  }
}

void Operation::start() {
  for (const auto& other : prerequisites_) {
    error_ = error_ ? error_ : other->error_;
  }
  try {
    for (const Step& step : starts_) {
      perform(step);
    }
  } catch (const std::exception& error) {
    startError_ = std::current_exception();
    noteError();
    // Other ranks have this collective, unless the caller is told in time to make it again.
    const bool withdrawn =
        tag_ == 0 || (!delayed_ && calls_.empty() && group_->scheduler().releaseTag(tag_));
    if (!withdrawn && dynamic_cast<const gloo::Exception*>(&error) == nullptr) {
      group_->failContext(error.what());
    }
  }
  started_ = true;
  if (isMessage()) {
    group_->scheduler().onStart(*this);
  }
}

void Operation::noteError() {
  if (!error_) {
    error_ = translate();
  }
}

std::optional<gloo::Work> Operation::advance() {
  std::list<Step> dropped;  // Outside the lock, as releasing a tensor may take the GIL.
  std::unique_lock lock(mutex_);
  if (ended_ || startBlockers_ > 0) {
    return std::nullopt;
  }
  if (!started_) {
    start();
  }
  for (;;) {
    // Even after an error, as the other calls still use their buffers.
    if (std::optional<gloo::Work> call = firstUnfinished()) {
      return call;
    }
    if (stepBlockers_ > 0) {
      return std::nullopt;
    }
    if (error_ || steps_.empty()) {
      break;
    }
    dropped.splice(dropped.end(), steps_, steps_.begin());
    try {
      perform(dropped.back());
    } catch (const std::exception&) {
      noteError();
    }
  }
  ended_ = true;
  dropped.splice(dropped.end(), steps_);
  const std::vector<Step> starts = std::move(starts_);
  lock.unlock();
  onEnd();
  group_->scheduler().onEnd(*this);
  return std::nullopt;
}

std::optional<gloo::Work> Operation::firstUnfinished() {
  for (; finishedCalls_ < calls_.size(); finishedCalls_++) {
    try {
      if (!calls_[finishedCalls_].test()) {
        return calls_[finishedCalls_];
      }
    } catch (const std::exception&) {
      group_->noteFailure();
      groupFailed_ = true;
      noteError();
    }
  }
  return std::nullopt;
}

bool Operation::waitFor(std::chrono::milliseconds patience) {
  Scheduler& scheduler = group_->scheduler();
  const auto deadline = Clock::now() + patience;
  std::vector<Predecessor> chain;  // Each holds up the one before it.
  while (!finished_) {
    const uint64_t seen = scheduler.changes();
    Operation& next = chain.empty() ? *this : *chain.back().operation;
    const std::optional<gloo::Work> call = next.advance();
    if (!chain.empty() && chain.back().hasCleared()) {
      chain.pop_back();
    } else if (call) {
      if (!endsBy(*call, deadline)) {
        return false;
      }
    } else if (finished_) {
      break;
    } else if (auto blocker = scheduler.blockerOf(next)) {
      chain.push_back(std::move(*blocker));
    } else if (!scheduler.awaitChange(seen, deadline)) {
      return false;
    }
  }
  return true;
}

void Operation::startClock() {
  if (!timed_) {
    group_->scheduler().startClock(*this);
    applyTimeout();
  }
}

void Operation::applyTimeout() {
  const std::lock_guard guard(mutex_);
  std::exchange(untimed_, {}).setTimeout(timeout_);
}

void Operation::attend() {
  if (!attended_.exchange(true) && !finished_) {
    group_->scheduler().followEarlier(*this);
    if (!followed_.exchange(true)) {
      try {
        follow();
      } catch (const std::exception&) {
        attended_ = followed_ = false;
        throw;
      }
    }
  }
  if (finished_) {
    announce();
  }
}

void Operation::follow() {
  if (const std::optional<gloo::Work> call = advance()) {
    // The library's thread keeps no reference, so it never releases a tensor and needs no GIL.
    call->then([self = shared_from_this()](const std::exception_ptr& /*error*/) mutable {
      completer::post([self = std::move(self)] { self->follow(); });
    });
  }
}

// The library's helper thread takes a while to notice a call, and in a chain that adds up.
void Operation::resume() {
  const auto deadline = Clock::now() + kLongestHelp;
  for (std::optional<gloo::Work> call = advance();
       call && !completer::hasBacklog() && endsBy(*call, deadline);) {
    call = advance();
  }
  follow();
}

void Operation::announce() {
  group_->scheduler().announceThrough(*this);
  onAnnounce();
}

}  // namespace regloo::python
