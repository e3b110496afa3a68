#include "cuda/pinned.h"

#include <atomic>

#include "cuda/housekeeper.h"
#include "gloo/common/logging.h"
#include "os/mapped_memory.h"
#include "os/shared_heap.h"

namespace regloo::cuda::pinned {
namespace {

// For small blocks, so that few calls ever wait for more to be pinned.
constexpr size_t kReserveBytes = kUsualBytes / 4;
constexpr size_t kLeastGrowthBytes = size_t{4} << 20;

Arena& arena() {
  static Arena& instance = *new Arena;
  return instance;
}

struct Shared {
  std::shared_ptr<void> memory;
  Arena arena;
};

Shared& shared() {
  static Shared& instance = *new Shared;
  return instance;
}

void pinSharedHeap(const Gpu& gpu) try {
  std::shared_ptr<void> memory = heap::allocate(kSharedBytes);
  if (heap::Span(memory.get(), kSharedBytes)) {
    const Gpu::Scope scope(gpu);
    driver().cuMemHostRegister(memory.get(), kSharedBytes, CU_MEMHOSTREGISTER_PORTABLE);
    shared().memory = std::move(memory);
    shared().arena.add(static_cast<char*>(shared().memory.get()), kSharedBytes);
  }
} catch (const std::exception& error) {
  GLOO_INFO("Small calls on GPU ", gpu.ordinal(), " cannot use the shared heap. ", error.what());
}

void grow(const Gpu& gpu, size_t size) {
  size = std::max(size - size % Arena::kAlignment + Arena::kAlignment, kLeastGrowthBytes);
  arena().add(allocateForGood(gpu, size), size);
}

}  // namespace

char* allocateForGood(const Gpu& gpu, size_t size) {
  const Gpu::Scope scope(gpu);
  void* memory = nullptr;
  driver().cuMemHostAlloc(&memory, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  return static_cast<char*>(memory);
}

void prepare(const Gpu& gpu) {
  [[maybe_unused]] static const bool kPrepared = [&] {
    arena().add(allocateForGood(gpu, kUsualBytes), kUsualBytes);
    return true;
  }();
}

void prepareShared(const Gpu& gpu) {
  static std::once_flag once;
  std::call_once(once, pinSharedHeap, gpu);
}

Arena::Block allocate(const Gpu& gpu, size_t size) {
  prepare(gpu);
  for (;; grow(gpu, size)) {
    if (Arena::Block block = arena().take(size)) {
      return block;
    }
  }
}

Arena::Block takeAhead(size_t size) {
  return arena().take(size, kUsualBytes / 2);
}

Arena::Block takeShared(size_t size) {
  return shared().arena.take(pagesFor(size) * pageSize());
}

Arena::Block takeIfSpare(size_t size) {
  return arena().take(size, kReserveBytes);
}

Arena::Block takeSoon(const Gpu& gpu, size_t size) {
  // It stays set if pinning fails, which is logged once.
  static std::atomic<bool> growing = false;
  Arena::Block block = arena().take(size);
  if (!block && !growing.exchange(true)) {
    housekeeper::post([&gpu, size] {
      grow(gpu, size);
      growing = false;
    });
  }
  return block;
}

}  // namespace regloo::cuda::pinned
