#include "python/backend/work.h"

#include <ATen/record_function.h>

#include "gloo/common/utils.h"
#include "python/backend/interpreter.h"

namespace regloo::pytorch {
namespace {

constexpr std::chrono::milliseconds kSignalInterval{100};

}  // namespace

Work::Work(std::shared_ptr<Job> job, c10d::OpType type, const char* profilingTitle,
           const Tensors& inputs, uint64_t sequenceNumber)
    // The profiler's record is costly to make, even if nothing is to receive it.
    : c10d::Work(job->context().rank, type, at::hasCallbacks() ? profilingTitle : nullptr,
                 at::hasCallbacks() ? std::optional(inputs) : std::nullopt),
      job_(std::move(job)),
      sequenceNumber_(sequenceNumber) {
  if (profiled_) {
    job_->beforeAnnouncing(std::exchange(recordFunctionEndCallback_, nullptr));
  }
}

Work::~Work() {
  if (job_->finished()) {
    return;
  }
  const WithoutGil unlocked;
  try {
    job_->attend();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // There is no memory, or this is a forked child. The group keeps the job and its buffers.
  }
}

bool Work::wait(std::chrono::milliseconds timeout) {
  const WithoutGil unlocked;
  const bool limited = timeout.count() > 0;
  if (!limited) {
    job_->startClock();
  }
  for (auto left = timeout;
       !job_->waitFor(limited ? std::min(left, kSignalInterval) : kSignalInterval);) {
    checkSignals();
    left -= kSignalInterval;
    TORCH_CHECK_WITH(DistBackendError, !limited || left.count() > 0, "Timed out after ",
                     timeout.count(), " ms of waiting for ", job_->name(), " on rank ", rank_, " (",
                     gloo::getHostname(), "). It is still in flight, and can be waited for again.");
  }
  job_->announce();
  requireSuccess();
  synchronize();
  return true;
}

bool Work::isCompleted() {
  const WithoutGil unlocked;
  if (!job_->waitFor(std::chrono::milliseconds(0))) {
    return false;
  }
  job_->announce();
  return !job_->isStillQueued();
}

std::exception_ptr Work::exception() const {
  return job_->finished() ? job_->error() : nullptr;
}

void Work::requireSuccess() const {
  TORCH_CHECK(job_->finished(), "This ", job_->name(), " has not finished. Wait for it first.");
  if (job_->error()) {
    std::rethrow_exception(job_->error());
  }
  job_->checkQueuedWork();
}

int Work::sourceRank() const {
  const WithoutGil unlocked;
  job_->waitFor(std::chrono::milliseconds(0));
  requireSuccess();
  return job_->firstCall().sourceRank();
}

Tensors Work::result() {
  isCompleted();  // Nobody may have noticed its end yet.
  requireSuccess();
  return job_->results();
}

void Work::synchronize() {
  if (job_->finished()) {
    job_->blockCurrentStreams();
    c10d::Work::synchronize();  // Takes it off torch's list of work that nobody has waited for.
  }
}

void Work::abort() {
  if (!isCompleted()) {
    const WithoutGil unlocked;
    job_->group().abort(gloo::MakeString("its ", job_->name(), " was aborted"));
  }
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  const WithoutGil unlocked;
  return job_->future();
}

}  // namespace regloo::pytorch
