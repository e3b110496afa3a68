#include "cuda/queues/work_queue.h"

namespace regloo::cuda {
namespace {

// A GPU that has failed writes no more flags, and only the driver can tell.
constexpr std::chrono::milliseconds kCheckInterval{20};

}  // namespace

bool WorkQueue::flush(bool moved) {
  bool due = handOver(moved);
  if (const auto now = Clock::now(); moved || checkAt_ == Deadline()) {
    checkAt_ = now + kCheckInterval;
  } else if (now > checkAt_) {
    checkAt_ = now + kCheckInterval;
    due = checkDue_ = true;
  }
  return due && !failed_ && !awaitsServing_.exchange(true);
}

void WorkQueue::serve() noexcept try {
  awaitsServing_ = false;
  launch();
  if (checkDue_.exchange(false)) {
    const Gpu::Scope scope(gpu_);
    const CUresult result = driver().cuStreamQuery.attempt(gpu_.stream(Gpu::kInward));
    cuda::check(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "the GPU");
  }
} catch (const std::exception&) {
  fail();
}

void WorkQueue::fail() noexcept {
  if (!failing_.exchange(true)) {
    error_ = std::current_exception();
    const Gpu::Scope scope(gpu_);
    for (const Gpu::Lane lane : {Gpu::kOutward, Gpu::kInward}) {
      driver().cuStreamSynchronize.attempt(gpu_.stream(lane));  // Unless the GPU has stopped.
    }
    failed_ = true;
  }
}

void WorkQueue::check() const {
  if (failed_) {
    std::rethrow_exception(error_);
  }
}

}  // namespace regloo::cuda
