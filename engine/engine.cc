// Taking turns, and waiting.

#include "engine/engine.h"

#include "gloo/common/error.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

// A waiter with nothing to do spins, then yields, then sleeps.
constexpr auto kCallerYields = 2ms;
constexpr auto kHelperYields = 50us;  // Its core is wanted for the caller's computation.
constexpr auto kGlanceInterval = 200us;
constexpr auto kLongestNap = 500us;  // While something has no descriptor to sleep on.
constexpr auto kLongestPoll = 8ms;
constexpr auto kLongestSleep = 10s;

}  // namespace

Engine::Turn::Turn(Engine& engine) : engine_(engine) {
  if (engine.inherited()) {
    throw gloo::InvalidOperationException(
        "This context belongs to the parent process. After a fork, connect a new one.");
  }
  engine.lock_.lock();
  engine.helpWanted_.store(false, std::memory_order_relaxed);
}

Engine::Turn::~Turn() {
  Engine& engine = engine_;
  if (engine.board_.pending()) {
    engine.guarded([&] { engine.board_.pass(); });
  }
  engine.wakeDriver();
  engine.wakeFollowers();
  if (engine.driver_ == Driver::None && engine.followers_.empty() && engine.board_.pending()) {
    engine.leaveToHelper();
  }
  engine.lock_.unlock();
}

bool Engine::Turn::wait(Condition condition, Deadline deadline) {
  Engine& engine = engine_;
  while (!condition.holds()) {
    engine.guarded([&] {
      if (engine.driver_ == Driver::Caller) {
        return engine.follow(condition, deadline);
      }
      if (engine.driver_ == Driver::Helper) {
        engine.wakeDriver();
        engine.board_.disarm(nullptr);
      }
      engine.drive(Driver::Caller, condition, deadline);
    });
    if (engine.breakdown_ && !condition.holds()) {
      std::rethrow_exception(engine.breakdown_);
    }
    if (deadline != kNever && Clock::now() >= deadline) {
      return condition.holds();
    }
  }
  return true;
}

void Engine::Turn::drain() {
  engine_.guarded([&] { engine_.board_.drain(); });
  if (engine_.breakdown_) {
    std::rethrow_exception(engine_.breakdown_);
  }
}

void Engine::Turn::poll(Condition condition, Deadline deadline) noexcept {
  engine_.board_.agenda().cleanUp([&] {
    for (auto pause = 1ms; !engine_.breakdown_ && !condition.holds() && Clock::now() < deadline;
         pause = std::min(pause * 2, kLongestPoll)) {
      wait(condition, std::min(deadline, Clock::now() + pause));
    }
  });
}

void Engine::follow(Condition condition, Deadline deadline) {
  board_.pass();
  wakeDriver();
  wakeFollowers();
  Follower follower(condition);
  followers_.pushBack(follower.hook);
  const auto over = [&] { return condition.holds() || driver_ != Driver::Caller; };
  if (deadline == kNever) {
    follower.wakeUp.wait(lock_, over);
  } else {
    follower.wakeUp.wait_until(lock_, deadline, over);
  }
}

void Engine::drive(Driver self, Condition condition, Deadline deadline) {
  driver_ = self;
  const auto patience = board_.meeting()         ? 0us
                        : self == Driver::Caller ? kCallerYields
                                                 : kHelperYields;
  int idlePasses = 0;
  Clock::time_point idleSince;
  Clock::time_point nextGlance;
  for (bool late = false; !late && driver_ == self && !condition.holds(); lock_.share()) {
    bool moved = board_.pass();
    if (sweepDue_.load(std::memory_order_relaxed)) {
      moved |= sweep(self, {}, {});
      late = Clock::now() >= deadline;
    }
    const int spins = board_.crowded() || self == Driver::Helper ? 0 : kSpins;
    if (moved) {
      idlePasses = 0;
    } else if (idlePasses++ < spins) {
      relax();
      continue;
    } else if (const auto now = Clock::now(); now >= deadline) {
      late = true;
    } else if (idlePasses <= spins + 1) {
      idleSince = now;
      nextGlance = now + kGlanceInterval;
      ::sched_yield();
    } else if (now - idleSince > patience) {
      // A GPU or a card usually finishes soon, so naps start short.
      const auto nap = std::min<Clock::duration>((now - idleSince) / 4, kLongestNap);
      idlePasses = sweep(self, std::min(deadline, now + kLongestSleep), nap) ? 0 : idlePasses;
    } else if (now > nextGlance) {
      board_.glance(now);
      nextGlance = now + kGlanceInterval;
    } else {
      ::sched_yield();
    }
    wakeFollowers();
  }
  if (driver_ == self) {
    driver_ = Driver::None;
  }
}

// Looks at every link, listener and deadline, and sleeps if there is nothing to do. This is where
// a peer's death is noticed, and where data that nobody has asked for yet is taken in.
bool Engine::sweep(Driver self, Deadline sleepUntil, Clock::duration nap) {
  sweepDue_.store(false, std::memory_order_relaxed);
  Sleeper& sleeper = self == Driver::Caller ? caller_ : helper_;
  const Watchlist& watchlist = board_.arm();
  sleeper.descriptors.reserve(watchlist.descriptors.size() + 1);  // Nothing may throw unlocked.
  sleeper.descriptors = watchlist.descriptors;
  const auto now = Clock::now();
  bool moved = board_.drain();
  sleepUntil = std::min(sleepUntil, board_.glance(now));
  moved |= board_.moved();
  if (moved || sleepUntil <= now) {
    ::poll(sleeper.descriptors.data(), sleeper.descriptors.size(), 0);
  } else {
    if (watchlist.mustPoll || board_.runnable()) {
      sleepUntil = std::min(sleepUntil, now + nap);
    }
    asleep_ = &sleeper;
    lock_.unlock();
    sleeper.doorbell.sleep(sleeper.descriptors, sleepUntil - now);
    lock_.lock();
    if (driver_ != self) {
      return false;  // Whoever took over, or broke the engine down, has disarmed.
    }
    asleep_ = nullptr;
    sweepDue_.store(false, std::memory_order_relaxed);
  }
  board_.disarm(sleeper.descriptors.data());
  return board_.drain() || moved;
}

// Whoever changes anything while the driver sleeps must make it look again.
void Engine::wakeDriver() {
  if (asleep_ != nullptr) {
    std::exchange(asleep_, nullptr)->doorbell.ring();
  }
}

void Engine::wakeFollowers() {
  if (followers_.empty()) {
    return;
  }
  bool needsDriver = driver_ != Driver::Caller;
  followers_.forEach([&](Follower& follower) {
    if (follower.condition.holds() || std::exchange(needsDriver, false)) {
      follower.wakeUp.notify_one();
    }
  });
}

}  // namespace regloo
