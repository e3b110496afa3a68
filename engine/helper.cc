// The helper thread, and with it the engine's beginning and end.

#include <csignal>

#include "engine/engine.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

// Ringing the helper costs a system call, and most callers come back to wait at once. So while
// work keeps being left to it, it looks by itself at short intervals instead.
constexpr auto kAttentiveTick = 500us;
constexpr auto kIdleTick = 25ms;
// How long a closing engine tries to get its last notices out.
constexpr auto kLinger = 1s;

/// A thread started meanwhile leaves the application's signals to the application's threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

std::shared_ptr<Engine> Engine::create(Transports transports) {
  return {new Engine(std::move(transports)), destroy};
}

Engine::Engine(Transports transports)
    : generation_(forkGeneration()), board_(std::move(transports)) {
  const SignalsBlocked blocked;
  helperThread_ = std::thread([this] {
    gloo::setThreadName("regloo");
    help();
    if (helperOwnsEngine_) {
      delete this;
    }
  });
}

void Engine::destroy(Engine* engine) {
  if (engine->inherited()) {
    return;  // Its lock may be held for good, and its links are the parent's.
  }
  {
    Turn turn(*engine);
    // Nothing wakes a sleeper when the kernel has sent its last bytes, hence the short waits.
    const auto flushed = [&] { return engine->board_.flushed(); };
    for (const Deadline end = Clock::now() + kLinger; !flushed() && Clock::now() < end;) {
      turn.wait(flushed, Clock::now() + kIdleTick);
    }
    engine->stopping_ = true;
    engine->summoned_ = true;
    engine->helper_.doorbell.ring();
  }
  // A callback may have held the last reference.
  if (std::this_thread::get_id() == engine->helperThread_.get_id()) {
    engine->helperOwnsEngine_ = true;
    engine->helperThread_.detach();
  } else {
    engine->helperThread_.join();
    delete engine;
  }
}

void Engine::defer(std::function<void()> callback) {
  callbacks_.push_back(std::move(callback));
  if (!summoned_.exchange(true) && std::this_thread::get_id() != helperThread_.get_id()) {
    helper_.doorbell.ring();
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
  std::vector<pollfd> none;
  Deadline nextTick = Clock::now() + kIdleTick;
  while (!summoned_) {
    attentive_ = false;
    if (recentlyWanted_.exchange(false)) {
      attentive_ = true;
    }
    const auto now = Clock::now();
    helper_.doorbell.sleep(none, attentive_ ? Clock::duration(kAttentiveTick) : nextTick - now);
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
  for (;;) {
    standBy();
    const std::lock_guard guard(lock_);
    do {
      runCallbacks();
      if (stopping_) {
        return;
      }
      helpWanted_ = false;
      if (driver_ == Driver::None && followers_.empty()) {
        const auto done = [&] { return summoned_ || !(sweepDue_ || board_.pending()); };
        drive(Driver::Helper, done, kNever);
      }
    } while (summoned_);
  }
}

void Engine::runCallbacks() {
  while (!callbacks_.empty()) {
    auto callbacks = std::exchange(callbacks_, {});
    lock_.unlock();
    for (auto& callback : callbacks) {
      try {
        std::exchange(callback, nullptr)();
      } catch (const std::exception& error) {
        GLOO_ERROR("A completion callback threw: ", error.what());
      } catch (...) {
        GLOO_ERROR("A completion callback threw something other than a std::exception.");
      }
    }
    lock_.lock();
  }
  summoned_ = false;
}

}  // namespace regloo
