#include "cuda/pinned.h"

namespace regloo::cuda {

PinnedBlock::PinnedBlock(const Gpu& gpu, size_t wanted) {
  static auto& large = *new FreeList<char>;
  static auto& small = *new FreeList<char>;
  const auto allocate = [&] {
    const Gpu::Scope scope(gpu);
    void* memory = nullptr;
    driver().cuMemHostAlloc(&memory, size_, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    return static_cast<char*>(memory);
  };
  if (wanted > kSmallBytes) {
    memory_ = large.take(allocate, kMostLarge);
  }
  if (!memory_) {
    size_ = kSmallBytes;
    memory_ = small.take(allocate);
  }
}

}  // namespace regloo::cuda
