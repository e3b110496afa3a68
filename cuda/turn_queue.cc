#include "cuda/turn_queue.h"

#include "cuda/nic_memory.h"
#include "cuda/pinned.h"

namespace regloo::cuda {
namespace {

constexpr size_t kMostJobsInBatch = pinned::kSmallBytes / sizeof(GpuJob);
// While the call gets on, more jobs are about to follow, and can share the turn.
constexpr int kMostPostponements = 8;

}  // namespace

void Turns::queue(const Gpu& gpu, const CallerStream& stream, Mailbox& mailbox) const {
  const Gpu::Scope scope(stream.context());
  for (uint32_t number = 1; number <= count; number++) {
    queueFlags(stream.get(),
               number == 1 ? writing(mailbox->reached, 1) : writing(mailbox->turnsDone, number - 1),
               awaiting(mailbox->opened, number));
    gpu.queue(GpuTurn{mailbox.get(), number, number == count, type, output.data(), output.size()},
              bytes, stream.get());
  }
  queueFlags(stream.get(), writing(mailbox->left, 1));
}

bool TurnQueue::queueTurns(const CallerStream& stream) noexcept try {
  mailbox_->expectLeaving();
  turns_.queue(gpu_, stream, *mailbox_);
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
    GpuMailbox& mailbox = *mailbox_->get();
    const auto isDone = [&](uint32_t& batch) { return load(batch) == opened_; };
    if (opened_ < turns_.count ? isDone(mailbox.turnsDone)
                               : std::ranges::all_of(mailbox.sharesDone, isDone)) {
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
  if (!batch_ && !(batch_ = pinned::takeSoon(gpu_, pinned::kSmallBytes))) {
    return false;
  }
  auto* const jobs = reinterpret_cast<GpuJob*>(batch_.get());
  const auto count = static_cast<uint32_t>(std::min(waiting_.size(), kMostJobsInBatch));
  std::uninitialized_copy_n(waiting_.begin(), count, jobs);
  waiting_.erase(waiting_.begin(), waiting_.begin() + count);
  handedOver_ += count;
  postponed_ = 0;
  (*mailbox_)->jobs = jobs;
  (*mailbox_)->jobCount = count;
  store((*mailbox_)->opened, ++opened_);
  return false;
}

void TurnQueue::end(bool succeeded) {
  if (!std::exchange(ended_, true)) {
    batch_.reset();
    mailbox_->end(succeeded ? GpuMailbox::kSucceeded : GpuMailbox::kFailed);
  }
}

}  // namespace regloo::cuda
