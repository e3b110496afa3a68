#include "cuda/queues/launched_queue.h"

#include "cuda/nic_memory.h"

namespace regloo::cuda {

LaunchedQueue::LaunchedQueue(Gpu& gpu, const CallerStream& stream) : WorkQueue(gpu), mailbox_(gpu) {
  if (stream.busy()) {
    const Gpu::Scope scope(stream.context());
    queueFlags(stream.get(), writing(mailbox_->left, 1));
    mailbox_.expectLeaving();
    behind_ = true;
  }
}

uint32_t LaunchedQueue::push(const GpuJob& job, Gpu::Lane lane) {
  const std::lock_guard guard(waitingMutex_);
  waiting_.push_back({job, lane, pushed_[lane] + 1});
  hasNews_ = true;
  return ++pushed_[lane];
}

void LaunchedQueue::cancel() {
  const std::lock_guard guard(waitingMutex_);
  for (const Entry& entry : waiting_) {
    pushed_[entry.lane]--;
  }
  waiting_.clear();
}

bool LaunchedQueue::drained() {
  return finished(pushed_[Gpu::kOutward], Gpu::kOutward) &&
         finished(pushed_[Gpu::kInward], Gpu::kInward);
}

void LaunchedQueue::launch() {
  const std::lock_guard order(launchMutex_);
  std::vector<Entry> due;
  {
    const std::lock_guard guard(waitingMutex_);
    due.swap(waiting_);
  }
  if (due.empty()) {
    return;
  }
  try {
    check();
    if (nicHasWritten_.exchange(false)) {
      gpu_.nicMemory().flushWrites();
    }
    const Gpu::Scope scope(gpu_);
    for (const auto& [job, lane, number] : due) {
      gpu_.queue(job, gpu_.stream(lane));
      queueFlags(gpu_.stream(lane), writing(mailbox_->done[lane], number));
    }
  } catch (const std::exception&) {
    fail();  // Before another thread launches later jobs.
  }
}

}  // namespace regloo::cuda
