#include "cuda/fence.h"

namespace regloo::cuda {

Fence::Fence(Gpu& gpu, CUstream stream) : gpu_(gpu), event_(gpu.takeEvent()) {
  const Gpu::Scope scope(gpu);
  driver().cuEventRecord(event_.get(), stream);
}

bool Fence::passed() {
  if (event_) {
    const Gpu::Scope scope(gpu_);
    const CUresult result = driver().cuEventQuery.attempt(event_.get());
    if (result == CUDA_ERROR_NOT_READY) {
      return false;
    }
    check(result, driver().cuEventQuery.name);
    event_.reset();
  }
  return true;
}

void Fence::wait() noexcept {
  if (event_) {
    const Gpu::Scope scope(gpu_);
    driver().cuEventSynchronize.attempt(event_.get());  // A GPU that has failed has stopped too.
  }
}

Progress::~Progress() {
  if (busy()) {
    pieces_.back().fence.wait();
  }
}

void Progress::add(size_t bytes) {
  pieces_.push_back({Fence(gpu_, stream_), queued_ + bytes});
  queued_ += bytes;
}

bool Progress::poll() {
  const size_t before = done_;
  for (; busy() && pieces_.front().fence.passed(); pieces_.pop_front()) {
    done_ = pieces_.front().end;
  }
  return done_ > before;
}

}  // namespace regloo::cuda
