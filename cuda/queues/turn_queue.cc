#include "cuda/queues/turn_queue.h"

#include <cstring>

#include "cuda/nic_memory.h"

namespace regloo::cuda {
namespace {

// While the call gets on, more jobs are about to follow, and can share the turn.
constexpr int kMostPostponements = 8;

}  // namespace

void Turns::queue(const Gpu& gpu, const CallerStream& stream) const {
  const Gpu::Scope scope(stream.context());
  GpuMailbox& flags = *mailbox->get();
  if (outputMirror != nullptr) {
    if (!input.empty()) {
      gpu.queue(copyJob(inputMirror, input.data(), input.size()), stream.get());
    }
    queueFlags(stream.get(), writing(flags.reached, 1), awaiting(flags.opened, 1));
    if (!output.empty()) {
      gpu.queue(copyJob(output.data(), outputMirror, output.size(), GpuJob::Kind::CopyIn),
                stream.get());
    }
  }
  for (uint32_t number = 1; number <= count; number++) {
    if (number == 1) {
      queueFlags(stream.get(), writing(relay->state, 0), writing(relay->sharesTaken, 0),
                 writing(flags.reached, 1), awaiting(flags.opened, 1));
    } else {
      queueFlags(stream.get(), writing(flags.turnsDone, number - 1),
                 awaiting(flags.opened, number));
    }
    gpu.queue(GpuTurn{&flags, relay, number, number == count, type, output.data(), output.size()},
              std::max(input.size(), output.size()), stream.get());
  }
  queueFlags(stream.get(), writing(flags.left, 1));
}

void Turns::end(bool succeeded) const {
  if (!succeeded && outputMirror != nullptr) {
    std::memset(outputMirror, 0xff, output.size());  // A NaN in every floating-point type.
  }
  mailbox->end(succeeded ? GpuBatch::kSucceeded : GpuBatch::kFailed);
}

bool TurnQueue::queueTurns(const CallerStream& stream) noexcept try {
  turns_.mailbox->expectLeaving();
  turns_.queue(gpu_, stream);
  return true;
} catch (const std::exception&) {
  fail();
  return false;
}

uint32_t TurnQueue::push(const GpuJob& job, Gpu::Lane /*lane*/) {
  waiting_.push_back(job);
  return handedOver_ + waiting_.size();
}

bool TurnQueue::finished(uint32_t job, Gpu::Lane /*lane*/) {
  if (finished_ < handedOver_) {
    const auto isDone = [&](uint32_t& batch) { return load(batch) == opened_; };
    if (opened_ < turns_.count ? isDone(mailbox_.turnsDone)
                               : std::ranges::all_of(mailbox_.sharesDone, isDone)) {
      finished_ = handedOver_;
    }
  }
  return job <= finished_;
}

// Flushing would take a call to the driver.
bool TurnQueue::readsFromNics() const {
  return !gpu_.nicMemory().needsFlush();
}

bool TurnQueue::handOver(bool moved) {
  if (waiting_.empty() || !drained() || (moved && ++postponed_ < kMostPostponements)) {
    return false;
  }
  GpuBatch& batch = mailbox_.batch;
  for (batch.size = 0;
       !waiting_.empty() && batch.size + waiting_.front().packedBytes() <= sizeof batch.jobs;
       waiting_.pop_front()) {
    std::memcpy(batch.jobs + batch.size, &waiting_.front(), waiting_.front().packedBytes());
    batch.size += waiting_.front().packedBytes();
    handedOver_++;
  }
  postponed_ = 0;
  store(mailbox_.opened, ++opened_);
  return false;
}

void TurnQueue::end(bool succeeded) {
  if (!std::exchange(ended_, true)) {
    turns_.end(succeeded);
  }
}

}  // namespace regloo::cuda
