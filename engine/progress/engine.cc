#include "engine/progress/engine.h"

#include "gloo/common/error.h"
#include "gloo/common/utils.h"
#include "os/logging.h"
#include "os/thread.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

// Longer than a sleeping peer takes to wake, or the two would go on falling asleep in turn.
constexpr SpinLimits kCallerWaits{.spins = 128, .spinning = 100us, .yielding = 2ms};
// Its core is wanted for the caller's computation.
constexpr SpinLimits kHelperWaits{.spins = 0, .spinning = 10us, .yielding = 50us};
// Ranks that are starting wait for each other to be scheduled at all.
constexpr SpinLimits kStartUpWaits{};
constexpr auto kBusyPollInterval = 200us;
constexpr auto kLongestNap = 500us;  // While something has no descriptor to sleep on.
constexpr auto kLongestGpuNap = 50us;
constexpr auto kLongestPoll = 8ms;
constexpr auto kLongestSleep = 10s;
// How long a closing engine tries to get its last notices out.
constexpr auto kLinger = 1s;

std::exception_ptr errorFor(const char* cause) noexcept {
  try {
    return std::make_exception_ptr(gloo::IoException(gloo::MakeString(
        "The device on ", gloo::getHostname(), " has stopped and closed its connections, after ",
        cause, ". The process is probably short of memory. To go on, create a new device.")));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

}  // namespace

std::shared_ptr<Engine> Engine::create(Transports transports) {
  return {new Engine(std::move(transports)), destroy};
}

Engine::Engine(Transports transports)
    : generation_(forkGeneration()), dispatcher_(std::move(transports)) {
  exitHook_.emplace([this] { deliverBeforeExit(); });
  helper_.start([this] { help(); });
}

void Engine::destroy(Engine* engine) {
  if (engine->inherited()) {
    return;  // Its lock may be held for good, and its links are the parent's.
  }
  engine->exitHook_.reset();
  {
    Guard guard(*engine);
    guard.poll([&] { return engine->dispatcher_.flushed(); }, Clock::now() + kLinger);
    engine->helper_.askToStop();
  }
  engine->helper_.join();
  delete engine;
}

// It does not drive, as it may have interrupted the thread that does.
void Engine::deliverBeforeExit() noexcept {
  for (bool first = true; lock_.tryLockFor(kLinger); first = false) {
    bool delivering = false;
    guarded([&] {
      if (first) {
        dispatcher_.pass();  // Calls may have been held back for a batch.
        dispatcher_.awaitDelivery();
      }
      delivering = dispatcher_.connector().delivering();
    });
    lock_.unlock();
    if (!delivering) {
      return;
    }
    std::this_thread::sleep_for(kLongestNap);
  }
}

bool Engine::reaches(gloo::transport::GpuMemory& memory) {
  static std::mutex mutex;  // All devices of the process probe in the same place.
  const std::lock_guard turn(mutex);
  std::optional<Guard> guard(std::in_place, *this);
  return dispatcher_.connector().probe(memory, [&](const std::function<void()>& step) {
    guard.reset();
    std::exception_ptr failure;
    try {
      step();
    } catch (...) {
      failure = std::current_exception();
    }
    guard.emplace(*this);
    if (failure) {
      std::rethrow_exception(failure);
    }
  });
}

void Engine::help() {
  const auto done = [&] {
    return helper_.stopping() || !(helper_.sweepDue() || dispatcher_.pending());
  };
  const std::lock_guard guard(lock_);
  helper_.withdrawRequest();
  if (driver_ == Driver::None && followers_.empty()) {
    try {
      guarded([&] { drive(Driver::Helper, done, kNever); });
    } catch (...) {
      breakDown("a transport threw something other than a std::exception");
    }
  }
}

// A frame may be half written and a list half changed, so the engine is never driven again. It
// hangs up, which its peers take for its death, and it fails every call, present and future.
void Engine::breakDown(const char* cause) noexcept {
  logError("A device has stopped and closed its connections", cause);
  breakdown_ = errorFor(cause);
  inlineAllowed_ = false;
  driver_ = Driver::None;
  failEverything();
}

void Engine::failEverything() noexcept {
  wakeDriver();
  dispatcher_.failEverything(breakdown_);
  wakeFollowers();
}

Engine::Guard::Guard(Engine& engine) : engine_(engine) {
  if (engine.inherited()) {
    throw gloo::InvalidOperationException(
        "This context belongs to the parent process. After a fork, connect a new one.");
  }
  engine.lock_.lock();
  engine.helper_.withdrawRequest();
}

Engine::Guard::~Guard() {
  Engine& engine = engine_;
  if (!batched_ && engine.dispatcher_.pending()) {
    engine.guarded([&] { engine.dispatcher_.pass(); });
  }
  engine.wakeDriver();
  engine.wakeFollowers();
  if (engine.driver_ == Driver::None && engine.followers_.empty() && engine.dispatcher_.pending()) {
    engine.helper_.ask(urgent_);
  }
  engine.lock_.unlock();
}

bool Engine::Guard::wait(Condition condition, Deadline deadline) {
  Engine& engine = engine_;
  while (!condition.holds()) {
    engine.guarded([&] {
      if (engine.driver_ == Driver::Caller) {
        return engine.follow(condition, deadline);
      }
      if (engine.driver_ == Driver::Helper) {
        engine.wakeDriver();
        engine.dispatcher_.disarm(nullptr);
      }
      engine.drive(Driver::Caller, condition, deadline);
      engine.serveGpus();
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

void Engine::Guard::drain() {
  engine_.guarded([&] { engine_.dispatcher_.drain(); });
  if (engine_.breakdown_) {
    std::rethrow_exception(engine_.breakdown_);
  }
}

void Engine::Guard::poll(Condition condition, Deadline deadline) noexcept {
  engine_.dispatcher_.net().oom.cleanUp([&] {
    for (auto pause = 1ms; !engine_.breakdown_ && !condition.holds() && Clock::now() < deadline;
         pause = std::min(pause * 2, kLongestPoll)) {
      wait(condition, std::min(deadline, Clock::now() + pause));
    }
  });
}

void Engine::follow(Condition condition, Deadline deadline) {
  dispatcher_.pass();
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
  const GpuTasks& gpus = dispatcher_.gpuTasks();
  SpinBackoff backoff(dispatcher_.net().waiting, dispatcher_.bootstrapping() ? kStartUpWaits
                                                 : self == Driver::Caller || gpus.anyActive()
                                                     ? kCallerWaits
                                                     : kHelperWaits);
  Clock::time_point nextPoll;
  for (bool late = false; !late && driver_ == self && !condition.holds(); lock_.share()) {
    bool moved = dispatcher_.pass();
    if (helper_.sweepDue()) {
      moved |= sweep(self, {}, {});
      late = Clock::now() >= deadline;
    }
    if (gpus.anyDue()) {
      if (self == Driver::Caller) {
        break;
      }
      delegateGpus();
    }
    if (moved) {
      backoff.reset();
    } else if (backoff.spin()) {
      continue;
    } else if (const auto now = Clock::now(); now >= deadline) {
      late = true;
    } else if (!backoff.pause(now)) {
      backoff.giveUp(now);
      // A GPU or a NIC usually finishes soon, so naps start short.
      const auto nap = std::min<Clock::duration>(backoff.waited(now) / 4,
                                                 gpus.anyActive() ? kLongestGpuNap : kLongestNap);
      if (sweep(self, std::min(deadline, now + kLongestSleep), nap)) {
        backoff.reset();
      }
    } else if (backoff.waited(now) > kBusyPollInterval && now > nextPoll) {
      dispatcher_.pollWhileBusy(now);
      nextPoll = now + kBusyPollInterval;
    }
    wakeFollowers();
  }
  if (driver_ == self) {
    driver_ = Driver::None;
  }
}

// The driver may block for as long as a stream is held. So this thread is no driver meanwhile, and
// another can take over and release that stream.
void Engine::serveGpus() {
  if (dispatcher_.gpuTasks().anyDue()) {
    const GpuTasks::Batch due = dispatcher_.gpuTasks().takeDue();
    wakeFollowers();
    lock_.unlock();
    std::ranges::for_each(due, &GpuTask::serve);
    lock_.lock();
  }
}

void Engine::delegateGpus() {
  CallbackThread::Tasks tasks{
      [due = dispatcher_.gpuTasks().takeDue()] { std::ranges::for_each(due, &GpuTask::serve); }};
  gpuServer_.post(tasks);
}

// Looks at every link, listener and deadline, and sleeps if there is nothing to do. This is where
// a peer's death is noticed, and where data that nobody has asked for yet is taken in.
bool Engine::sweep(Driver self, Deadline sleepUntil, Clock::duration nap) {
  helper_.noteSweep();
  Sleeper& sleeper = self == Driver::Caller ? caller_ : helper_.sleeper;
  const WaitSet& waitSet = dispatcher_.arm();
  sleeper.descriptors.reserve(waitSet.descriptors.size() + 1);  // Nothing may throw unlocked.
  sleeper.descriptors = waitSet.descriptors;
  const auto now = Clock::now();
  bool moved = dispatcher_.drain();
  sleepUntil = std::min(sleepUntil, dispatcher_.pollWhileBusy(now));
  moved |= dispatcher_.moved();
  if (moved || sleepUntil <= now) {
    ::poll(sleeper.descriptors.data(), sleeper.descriptors.size(), 0);
  } else {
    if (waitSet.mustPoll || dispatcher_.runnable()) {
      sleepUntil = std::min(sleepUntil, now + nap);
    }
    asleep_ = &sleeper;
    std::optional<ShortTimeSlice> promptWakeUp;
    if (dispatcher_.net().waiting.busy(now)) {
      promptWakeUp.emplace();
    }
    lock_.unlock();
    sleeper.doorbell.sleep(sleeper.descriptors, sleepUntil - now);
    promptWakeUp.reset();
    lock_.lock();
    if (driver_ != self) {
      return false;  // Whoever took over, or broke the engine down, has disarmed.
    }
    asleep_ = nullptr;
    helper_.noteSweep();
  }
  dispatcher_.disarm(sleeper.descriptors.data());
  return dispatcher_.drain() || moved;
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
