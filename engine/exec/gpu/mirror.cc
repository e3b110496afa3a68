#include "engine/exec/gpu/mirror.h"

#include "common/aligned_buffer.h"
#include "cuda/pinned.h"

namespace regloo::gpu {

size_t Mirror::after(std::span<const char> input) {
  return (input.size() / kCacheLine + 1) * kCacheLine;
}

Mirror::Mirror(cuda::WorkQueue& queue, std::span<const char> input, std::span<char> output,
               bool prefersShared)
    : output_(output),
      outputAt_(input.data() == output.data() && input.size() == output.size() ? 0 : after(input)),
      loaded_(queue, cuda::Gpu::kOutward),
      stored_(queue, cuda::Gpu::kInward) {
  const size_t size = outputAt_ + output.size();
  shared_ = prefersShared && (block_ = cuda::pinned::takeShared(size));
  if (!shared_) {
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

// The call may have replaced its pages with private ones, while the GPU and a stopped peer still
// have the old. So they are never used again.
void Mirror::noteFailure() {
  if (shared_) {
    std::ignore = block_.release();
  }
}

}  // namespace regloo::gpu
