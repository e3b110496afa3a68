#include "api/work_state.h"
#include "common/errors.h"

GLOO_NAMESPACE_BEGIN

Call detail::WorkState::retain(Call call, int size) {
  if (call.op == Op::Custom && call.function != nullptr) {
    function_ = *call.function;
    call.function = &function_;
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
  for (Work::Callback& callback : std::exchange(callbacks_, {})) {
    engine_->defer([callback = std::move(callback), error = outcome.error] { callback(error); });
  }
  if (function_) {
    // Its destructor is the user's code too, and must not run under the lock.
    engine_->defer([function = std::exchange(function_, nullptr)] {});
  }
  done_.store(true, std::memory_order_release);
}

void detail::WorkState::wait() {
  if (!test()) {
    regloo::Engine::Turn(*engine_).wait([&] { return done_.load(std::memory_order_relaxed); });
    test();
  }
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

void detail::WorkState::then(Work::Callback callback) {
  {
    const regloo::Engine::Turn turn(*engine_);
    if (!done_) {
      callbacks_.push_back(std::move(callback));
      return;
    }
  }
  callback(outcome_.error);
}

Work::Work(std::shared_ptr<detail::WorkState> state) : state_(std::move(state)) {}

void Work::wait() const {
  if (state_) {
    state_->wait();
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
