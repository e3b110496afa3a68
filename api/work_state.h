#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "engine/communicator.h"
#include "gloo/work.h"

GLOO_NAMESPACE_BEGIN

/// Shared by the copies of a Work. It keeps itself alive while its operation is in flight.
class detail::WorkState final : public regloo::Listener {
 public:
  explicit WorkState(std::shared_ptr<regloo::Engine> engine) : engine_(std::move(engine)) {}

  /// Has `start` begin an operation for a new state.
  template <typename Start>
  static Work launch(regloo::Communicator& communicator, Start start) {
    return launchUnder(communicator, [&](regloo::Engine::Guard& guard, WorkState& state) {
      guard.allowBatching();
      start(state);
    });
  }

  /// The same, where `start` gets the guard too.
  template <typename Start>
  static Work launchUnder(regloo::Communicator& communicator, Start start) {
    auto state = std::make_shared<WorkState>(communicator.engine());
    auto guard = communicator.lock();
    start(guard, *state);
    if (!state->done_) {
      state->self_ = state;
    }
    return Work(state);
  }

  /// Has `start` begin an operation through GpuCalls. A `blocking` one is waited for, unless its
  /// stream does that, in which case the result stands for no call.
  template <typename Start>
  static Work launchOnGpu(regloo::Communicator& communicator, bool blocking, Start start) {
    auto state = std::make_shared<WorkState>(communicator.engine());
    state->self_ = state;
    bool queued = false;
    try {
      queued = start(*state);
    } catch (...) {
      state->self_.reset();
      throw;
    }
    if (blocking && !queued) {
      state->wait(regloo::kNever);
    }
    return blocking && queued ? Work() : Work(state);
  }

  /// The same call, referring to copies of what its caller need not keep.
  Call retain(Call call, int size);

  void finished(const regloo::Outcome& outcome) override;
  /// These throw if the operation failed.
  bool wait(regloo::Deadline deadline);
  bool test();
  const regloo::Outcome& outcome();
  void setTimeout(std::chrono::milliseconds timeout);
  void then(Work::Callback callback);

 private:
  std::shared_ptr<regloo::Engine> engine_;
  std::shared_ptr<WorkState> self_;
  std::vector<const void*> inputBlocks_;
  // Made in advance, so that finishing cannot fail. They must not keep the engine alive.
  regloo::CallbackThread::Tasks tasks_;
  std::shared_ptr<std::exception_ptr> callbackError_;
  regloo::Outcome outcome_;
  std::atomic<bool> done_ = false;
};

GLOO_NAMESPACE_END
