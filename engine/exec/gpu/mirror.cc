#include "engine/exec/gpu/mirror.h"

#include "common/aligned_buffer.h"
#include "cuda/pinned.h"

namespace regloo::gpu {

size_t Mirror::after(std::span<const char> input) {
  return (input.size() / kCacheLine + 1) * kCacheLine;
}

Mirror::Mirror(cuda::WorkQueue& queue, std::span<const char> input, std::span<char> output,
               std::shared_ptr<cuda::MirrorPool> pool)
    : output_(output),
      outputAt_(input.data() == output.data() && input.size() == output.size() ? 0 : after(input)),
      loaded_(queue, cuda::Gpu::kOutward),
      stored_(queue, cuda::Gpu::kInward) {
  const size_t size = outputAt_ + output.size();
  if (pool && (block_ = pool->take(size))) {
    pool_ = std::move(pool);
  } else {
    block_ = cuda::pinned::takeIfSpare(size);
  }
  if (block_ && !input.empty()) {
    loaded_.push(cuda::copyJob(block_.get(), input.data(), input.size()), input.size());
  }
}

void Mirror::store() {
  if (stored_.queued() < output_.size()) {
    stored_.push(cuda::copyJob(output_.data(), output(), output_.size(), GpuJob::Kind::CopyIn),
                 output_.size());
  }
}

bool Mirror::settled(bool& moved) {
  moved |= loaded_.poll();
  moved |= stored_.poll();
  return !loaded_.busy() && !stored_.busy();
}

void Mirror::noteFailure() {
  if (pool_) {
    pool_->retire();
  }
}

}  // namespace regloo::gpu
