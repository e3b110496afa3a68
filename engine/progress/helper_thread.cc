#include "engine/progress/helper_thread.h"

#include "common/ticks.h"
#include "os/thread.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

// Ringing the helper costs a system call, and most callers come back to wait at once. So while
// work keeps being left to it, it looks by itself at short intervals instead.
constexpr auto kAttentiveTick = 500us;
constexpr auto kIdleTick = 25ms;

}  // namespace

void HelperThread::start(std::function<void()> help) {
  sleeper.descriptors.reserve(1);  // For its doorbell: standing by must not allocate.
  thread_ = startThread("regloo", [this, help = std::move(help)] {
    while (!stopping_) {
      standBy();
      help();
    }
  });
}

void HelperThread::askToStop() {
  stopping_ = true;
  sleeper.doorbell.ring();
}

void HelperThread::ask(bool urgent) {
  wanted_.store(true, std::memory_order_relaxed);
  recentlyWanted_ = true;
  if (!attentive_.exchange(true) || urgent) {
    sleeper.doorbell.ring();
  }
}

// Returns when the helper is needed. Every tick asks for a sweep; a caller that is driving makes
// it, and otherwise the next tick finds the request unanswered.
void HelperThread::standBy() {
  sleeper.descriptors.clear();
  Deadline nextTick = Clock::now() + kIdleTick;
  while (!stopping_) {
    attentive_ = false;
    if (recentlyWanted_.exchange(false)) {
      attentive_ = true;
    }
    const auto now = Clock::now();
    sleeper.doorbell.sleep(sleeper.descriptors,
                           attentive_ ? Clock::duration(kAttentiveTick) : nextTick - now);
    if (wanted_.load(std::memory_order_relaxed)) {
      return;
    }
    if (Clock::now() >= nextTick) {
      nextTick = Clock::now() + kIdleTick;
      coarseTicks++;
      if (sweepDue_.exchange(true)) {
        return;
      }
    }
  }
}

}  // namespace regloo
