#pragma once

#include <span>
#include <vector>

#include "engine/progress/engine.h"

// Calls that return when they have finished.
namespace regloo {

class Awaited final : public Listener {
 public:
  /// Throws if the operation has failed.
  const Outcome& wait(Engine::Guard& guard) const {
    guard.wait([this] { return done_; });
    if (outcome_.error) {
      std::rethrow_exception(outcome_.error);
    }
    return outcome_;
  }

 private:
  void finished(const Outcome& outcome) override {
    outcome_ = outcome;
    done_ = true;
  }

  Outcome outcome_;
  bool done_ = false;
};

inline void runBlocking(Engine& engine, Group& group, const gloo::Call& call,
                        std::chrono::milliseconds timeout) {
  Awaited awaited;
  Engine::Guard guard(engine);
  if (!group.runOrStart(call, timeout, awaited, guard.spinWait())) {
    awaited.wait(guard);
  }
}

template <typename T>
std::vector<T> allgather(Engine& engine, Group& group, const T& own,
                         std::chrono::milliseconds timeout) {
  std::vector<T> all(group.roster().size());
  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allgather;
  call.setElementType<T>();
  call.input = &own;
  call.output = all.data();
  call.count = 1;
  runBlocking(engine, group, call, timeout);
  return all;
}

/// From rank 0.
template <typename T>
void broadcast(Engine& engine, Group& group, std::span<T> data, std::chrono::milliseconds timeout) {
  gloo::Call call;
  call.collective = gloo::CollectiveKind::Broadcast;
  call.setElementType<T>();
  call.input = call.output = data.data();
  call.count = data.size();
  runBlocking(engine, group, call, timeout);
}

/// The barrier that shows all members of a new group to have joined it.
inline void confirmMembers(Engine& engine, Group& group, std::chrono::milliseconds timeout) {
  gloo::Call barrier;
  barrier.tag = kStartUpTag;  // So that errors count the user's calls from 1.
  runBlocking(engine, group, barrier, timeout);
}

}  // namespace regloo
