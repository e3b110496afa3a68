#include "cuda/mirror_pool.h"

#include "cuda/housekeeper.h"
#include "gloo/common/logging.h"
#include "os/mapped_memory.h"
#include "os/shared_heap.h"

namespace regloo::cuda {
namespace {

/// Null if the heap or the driver will not have it.
std::shared_ptr<void> pinInHeap(const Gpu& gpu, size_t size) try {
  auto memory = std::make_unique<std::shared_ptr<void>>(heap::allocate(size));
  void* const data = memory->get();
  if (!heap::Span(data, size)) {
    return nullptr;
  }
  const Gpu::Scope scope(gpu);
  driver().cuMemHostRegister(data, size, CU_MEMHOSTREGISTER_PORTABLE);
  // Its address must never be used again while the driver knows it.
  return {data, [&gpu, held = memory.release()](void* pinned) noexcept {
            housekeeper::postOrDrop([&gpu, held, pinned] {
              const Gpu::Scope unpinning(gpu);
              if (driver().cuMemHostUnregister.attempt(pinned) == CUDA_SUCCESS) {
                delete held;
              }
            });
          }};
} catch (const std::exception& error) {
  GLOO_INFO("Small calls on GPU ", gpu.ordinal(), " cannot use the shared heap. ", error.what());
  return nullptr;
}

}  // namespace

std::shared_ptr<MirrorPool> MirrorPool::of(const Gpu& gpu) {
  static auto& latest = *new std::weak_ptr<MirrorPool>;
  static std::mutex mutex;
  const std::lock_guard guard(mutex);
  std::shared_ptr<MirrorPool> pool = latest.lock();
  if (!pool || pool->retired()) {
    latest = pool = std::shared_ptr<MirrorPool>(new MirrorPool(gpu));
  }
  return pool;
}

MirrorPool::MirrorPool(const Gpu& gpu) : pinned_(pinInHeap(gpu, kBytes)) {
  if (pinned_) {
    arena_.add(static_cast<char*>(pinned_.get()), kBytes);
  }
}

Arena::Block MirrorPool::take(size_t size) {
  return retired_ ? Arena::Block() : arena_.take((size + pageSize() - 1) / pageSize() * pageSize());
}

}  // namespace regloo::cuda
