#include "api/work_state.h"
#include "common/errors.h"

GLOO_NAMESPACE_BEGIN

Call detail::WorkState::retain(Call call, int size) {
  if (call.op == Op::Custom && call.function != nullptr) {
    // The copy's destructor is the user's code too, and must not run under the lock.
    engine_->callbacks().ensureStarted();
    auto function = std::make_shared<ReduceFunction>(*call.function);
    call.function = function.get();
    tasks_.emplace_back([function = std::move(function)] {});
  }
  if (call.inputBlocks != nullptr) {
    inputBlocks_.assign(call.inputBlocks, call.inputBlocks + size);
    call.inputBlocks = inputBlocks_.data();
  }
  return call;
}

void detail::WorkState::finished(const regloo::Outcome& outcome) {
  const std::shared_ptr<WorkState> self = std::move(self_);
  outcome_ = outcome;
  if (callbackError_) {
    *callbackError_ = outcome.error;
  }
  done_.store(true, std::memory_order_release);
  engine_->callbacks().post(tasks_);
}

bool detail::WorkState::wait(regloo::Deadline deadline) {
  if (!test()) {
    regloo::Engine::Guard(*engine_).wait([&] { return done_.load(std::memory_order_relaxed); },
                                         deadline);
  }
  return test();
}

bool detail::WorkState::test() {
  if (!done_.load(std::memory_order_acquire)) {
    return false;
  }
  if (outcome_.error) {
    std::rethrow_exception(outcome_.error);
  }
  return true;
}

const regloo::Outcome& detail::WorkState::outcome() {
  if (!test()) {
    throw InvalidOperationException("This work has not finished. Wait for it first.");
  }
  return outcome_;
}

void detail::WorkState::setTimeout(std::chrono::milliseconds timeout) {
  const regloo::Engine::Guard guard(*engine_);
  if (!operations.empty()) {
    operations.front().restartClock(timeout);
  }
}

void detail::WorkState::then(Work::Callback callback) {
  {
    const regloo::Engine::Guard guard(*engine_);
    if (!done_) {
      engine_->callbacks().ensureStarted();
      if (!callbackError_) {
        callbackError_ = std::make_shared<std::exception_ptr>();
      }
      tasks_.emplace_back([run = std::move(callback), error = callbackError_] { run(*error); });
      return;
    }
  }
  callback(outcome_.error);
}

Work::Work(std::shared_ptr<detail::WorkState> state) : state_(std::move(state)) {}

void Work::wait() const {
  if (state_) {
    state_->wait(regloo::kNever);
  }
}

bool Work::waitFor(std::chrono::milliseconds patience) const {
  return test() || (patience.count() > 0 && state_->wait(regloo::deadlineAfter(patience)));
}

void Work::setTimeout(std::chrono::milliseconds timeout) const {
  regloo::checkTimeout(timeout);
  if (state_) {
    state_->setTimeout(timeout);
  }
}

bool Work::test() const {
  return !state_ || state_->test();
}

void Work::then(Callback callback) const {
  if (!callback) {
    regloo::throwBadArgument("The callback given to Work::then is empty.");
  }
  if (state_) {
    state_->then(std::move(callback));
  } else {
    callback(nullptr);
  }
}

int Work::sourceRank() const {
  return state_ ? state_->outcome().rank : -1;
}

size_t Work::receivedBytes() const {
  return state_ ? state_->outcome().bytes : 0;
}

GLOO_NAMESPACE_END
