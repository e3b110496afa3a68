// The helper thread, and with it the engine's beginning and end.

#include "common/thread.h"
#include "engine/engine.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

// Ringing the helper costs a system call, and most callers come back to wait at once. So while
// work keeps being left to it, it looks by itself at short intervals instead.
constexpr auto kAttentiveTick = 500us;
constexpr auto kIdleTick = 25ms;
// How long a closing engine tries to get its last notices out.
constexpr auto kLinger = 1s;

}  // namespace

std::shared_ptr<Engine> Engine::create(Transports transports) {
  return {new Engine(std::move(transports)), destroy};
}

Engine::Engine(Transports transports)
    : generation_(forkGeneration()), board_(std::move(transports)) {
  helper_.descriptors.reserve(1);  // For its doorbell: standing by must not allocate.
  exitHook_.emplace([this] { deliverBeforeExit(); });
  helperThread_ = startThread("regloo", [this] { help(); });
}

void Engine::destroy(Engine* engine) {
  if (engine->inherited()) {
    return;  // Its lock may be held for good, and its links are the parent's.
  }
  engine->exitHook_.reset();
  {
    Turn turn(*engine);
    turn.poll([&] { return engine->board_.flushed(); }, Clock::now() + kLinger);
    engine->stopping_ = true;
    engine->helper_.doorbell.ring();
  }
  engine->helperThread_.join();
  delete engine;
}

// It does not drive, as it may have interrupted the thread that does.
void Engine::deliverBeforeExit() noexcept {
  for (bool first = true; lock_.tryLockUntil(Clock::now() + kLinger); first = false) {
    bool delivering = false;
    guarded([&] {
      if (first) {
        board_.awaitDelivery();
      }
      delivering = board_.connector().delivering();
    });
    lock_.unlock();
    if (!delivering) {
      return;
    }
    std::this_thread::sleep_for(kAttentiveTick);
  }
}

void Engine::leaveToHelper() {
  helpWanted_.store(true, std::memory_order_relaxed);
  recentlyWanted_ = true;
  if (!attentive_.exchange(true)) {
    helper_.doorbell.ring();
  }
}

// Returns when the helper is needed. Every tick asks for a sweep; a caller that is driving makes
// it, and otherwise the next tick finds the request unanswered.
void Engine::standBy() {
  helper_.descriptors.clear();
  Deadline nextTick = Clock::now() + kIdleTick;
  while (!stopping_) {
    attentive_ = false;
    if (recentlyWanted_.exchange(false)) {
      attentive_ = true;
    }
    const auto now = Clock::now();
    helper_.doorbell.sleep(helper_.descriptors,
                           attentive_ ? Clock::duration(kAttentiveTick) : nextTick - now);
    if (helpWanted_.load(std::memory_order_relaxed)) {
      return;
    }
    if (Clock::now() >= nextTick) {
      nextTick = Clock::now() + kIdleTick;
      if (sweepDue_.exchange(true)) {
        return;
      }
    }
  }
}

void Engine::help() {
  const auto done = [&] { return stopping_ || !(sweepDue_ || board_.pending()); };
  while (!stopping_) {
    standBy();
    const std::lock_guard guard(lock_);
    helpWanted_ = false;
    if (driver_ == Driver::None && followers_.empty()) {
      try {
        guarded([&] { drive(Driver::Helper, done, kNever); });
      } catch (...) {
        breakDown("a transport threw something other than a std::exception");
      }
    }
  }
}

}  // namespace regloo
