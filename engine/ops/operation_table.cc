#include "engine/ops/operation_table.h"

namespace regloo {
namespace {

uint64_t counterOf(Space space, uint64_t tag) {
  return static_cast<uint64_t>(space) << 32 | static_cast<uint32_t>(tag);
}

}  // namespace

bool OperationTable::hasEntered(const Key& key) const {
  // Ordinals wrap round.
  return !key.isCollective() ||
         static_cast<int32_t>(ordinals_.count(counterOf(key.space, key.tag)) - key.ordinal) > 0;
}

void OperationTable::refuseMore() const {
  throw gloo::InvalidOperationException(gloo::MakeString(
      context_.roster.ownName(), " has ", active_.size(),
      " calls in flight, which is the most for one context. Wait for some before starting more."));
}

Collective& OperationTable::prepare(const gloo::Call& call, Space space) {
  Collective& collective = plans_.find(call);
  collective.prepare(call);
  const auto next = [&] { return ordinals_.next(counterOf(space, call.tag)); };
  collective.begin({space, context_.net.oom.critical(next), call.tag});
  const CallShape& shape = collective.shape();
  counts_.of(call.collective).add(std::max(shape.inputBytes(), shape.outputBytes()));
  return collective;
}

void OperationTable::countWait(Operation& operation, Clock::time_point now) {
  TimeoutState& state = operation.timeoutState;
  const auto waited = now - std::max(*state.began, std::exchange(state.countedUntil, now));
  const Collective* const collective = asCollective(operation);
  CallCounts::Kind& kind = collective != nullptr ? counts_.of(collective->shape().call().collective)
                           : operation.kind == Operation::Kind::Receive ? counts_.receives
                                                                        : counts_.sends;
  kind.waited += waited;
  if (const int rank = std::exchange(state.awaitedRank, operation.firstAwaited()); rank >= 0) {
    context_.roster.member(rank).traffic.waited += waited;
  }
}

void OperationTable::launchPrepared(std::chrono::milliseconds timeout, Listener& listener) {
  plans_.lendTo(active_);
  if (Collective& collective = *asCollective(*active_.back());
      collective.key().space == Space::GlooClass) {
    if (auto kept = registered_.extract(collective.key().tag)) {
      collective.buffers() = std::move(kept.mapped());
    }
  }
  launchLast(timeout, listener);
}

void OperationTable::launch(std::unique_ptr<Operation> operation, std::chrono::milliseconds timeout,
                            Listener& listener) {
  active_.push_back(std::move(operation));
  launchLast(timeout, listener);
}

void OperationTable::launchLast(std::chrono::milliseconds timeout, Listener& listener) {
  Operation& operation = *active_.back();
  operation.slot = std::prev(active_.end());
  try {
    context_.net.oom.critical([&] { matcher_.post(operation); });
  } catch (const std::bad_alloc&) {
    operation.retire({});  // The caller is about to take its buffers and its listener away.
    operation.releaseBuffers();
    throw;
  }
  operation.launch(listener, timeout);
}

void OperationTable::finish(Operation& operation, const Outcome& outcome) {
  if (const TimeoutState& state = operation.timeoutState; state.began) {
    const auto now = Clock::now();
    countWait(operation, now);
    counts_.longestWait =
        std::max(counts_.longestWait, state.logged ? now - *state.began : Clock::duration());
  }
  Listener* const listener = operation.takeListener();
  operation.retire(outcome);
  std::shared_ptr<GpuTask> gpu = std::move(operation.gpu);
  if (operation.kind == Operation::Kind::Collective) {
    plans_.takeBack(active_, operation.slot);
  } else {
    active_.erase(operation.slot);
  }
  if (outcome.error) {
    context_.net.rmaMemory.clear();  // No NIC is to keep access to its buffers.
  }
  context_.net.moved = true;
  if (gpu) {
    context_.scheduler.gpuTasks.end(std::move(gpu), listener, outcome);
  } else if (listener != nullptr) {
    listener->finished(outcome);
  }
}

void OperationTable::complete(Operation& operation) {
  if (const auto next = std::next(operation.slot); next != active_.end()) {
    (*next)->noteProgress(TimeoutState::Progress::Elsewhere);
  }
  if (const auto began = operation.timeoutState.began; began && operation.callKey() == nullptr) {
    const auto now = Clock::now();
    if (const auto reach = *began - (now - *began);
        reach <= backlog_.reach || backlog_.movedAt < *began) {
      backlog_ = {now, reach};
    }
  }
  if (Collective* const collective = asCollective(operation);
      collective != nullptr && collective->key().space == Space::GlooClass &&
      collective->buffers().anyInUse()) {
    collective->buffers().clear(CallBuffers::kScratch);
    context_.net.oom.cleanUp([&] { registered_[collective->key().tag] = collective->buffers(); });
  }
  const Outcome outcome = operation.success();
  if (operation.kind == Operation::Kind::Receive) {
    countReceive(context_.roster.member(outcome.rank), outcome.bytes);
  }
  finish(operation, outcome);
}

bool OperationTable::abandon(const Listener& listener) noexcept {
  bool intact = true;
  while (!listener.operations.empty()) {
    Operation& operation = listener.operations.front();
    operation.takeListener();
    try {
      if (operation.abandon()) {
        continue;
      }
    } catch (const std::bad_alloc&) {
      intact = false;
    }
    active_.erase(operation.slot);
  }
  return intact;
}

void OperationTable::failInPlace(const std::exception_ptr& error) noexcept {
  context_.net.rmaMemory.clear();
  for (const auto& operation : active_) {
    operation->releaseBuffers();
    Listener* const listener = operation->takeListener();
    context_.net.oom.cleanUp([&] {
      if (operation->gpu) {
        context_.scheduler.gpuTasks.end(std::move(operation->gpu), listener, {error});
      } else if (listener != nullptr) {
        listener->finished({error});
      }
    });
    operation->retire({error});
  }
  context_.scheduler.gpuTasks.endAll();
}

}  // namespace regloo
