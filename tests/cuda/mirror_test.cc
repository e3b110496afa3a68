// Small calls, which run on copies in the shared heap.

#include <list>

#include "cuda/mirror_pool.h"
#include "cuda/pinned.h"
#include "tests/cuda/gpus.h"
#include "tests/engine/victims.h"

namespace regloo::test {
namespace {

using GpuMirror = GpuTest;

constexpr size_t kSharedBytes = kShared * sizeof(uint32_t);

void expectHeapPools(size_t count) {
  eventually("the pools are as expected", [&] { return driverCalls().heapPools == count; });
}

TEST_P(GpuMirror, HasOnePoolThatIsGivenBackWithTheLastContext) {
  run(3, Wiring::Shm, [](const Context& world) {
    GpuBuffer buffer(kSharedBytes, nullptr);
    Context context = world->split(0, 0);
    expectRightSum(*context, buffer, kSmall);
    EXPECT_EQ(driverCalls().heapPools, 0);
    for (uint32_t salt = 0; salt < 3; salt++) {
      expectRightSum(*context, buffer, kShared - salt, salt);
    }
    EXPECT_EQ(driverCalls().heapPools, 1);
    context.reset();
    expectHeapPools(0);
    world->barrier();
  });
}

TEST_P(GpuMirror, IsPinnedWhileAnotherStreamIsHeld) {
  run(2, Wiring::Shm, [](const Context& context) {
    TestStream held;
    const TestStream free;
    GpuBuffer buffer(kSharedBytes, free.get());
    expectRightSum(*context, buffer, kSmall);
    held.hold();
    expectRightSum(*context, buffer, kShared);
    held.release();
  });
}

TEST_P(GpuMirror, MeetsRanksThatAreQueuedOrHaveNoRoom) {
  // A rank with no room at all stages the first size, and offers to lend the second.
  for (const size_t count : {kShared, size_t{130001}}) {
    run(2, Wiring::Shm, [&](const Context& context) {
      GpuBuffer buffer(count * sizeof(uint32_t), nullptr);
      buffer.queues = context->rank == 1;
      expectRightSum(*context, buffer, count);

      buffer.queues = false;
      const auto pool = cuda::MirrorPool::of(cuda::Gpu::withOrdinal(0));
      std::list<cuda::Arena::Block> taken;
      while (context->rank == 1 && taken.emplace_back(pool->take(1 << 16))) {
      }
      expectRightSum(*context, buffer, count, 1);
      while (context->rank == 1 && taken.emplace_back(cuda::pinned::takeIfSpare(1 << 16))) {
      }
      expectRightSum(*context, buffer, count, 2);
      taken.clear();
      expectRightSum(*context, buffer, count, 3);
      EXPECT_FALSE(pool->retired());
    });
  }
}

// The failed call replaces its pages, of which the GPU knows nothing.
TEST_P(GpuMirror, OfACallThatFailedIsNotUsedAgain) {
  run(2, Wiring::Shm, [](const Context& world) {
    GpuBuffer buffer(kSharedBytes, nullptr);
    const Context doomed = world->split(0, 0);
    expectRightSum(*world, buffer, kShared);
    expectRightSum(*doomed, buffer, kShared);
    if (world->rank == 0) {
      doomed->setTimeout(std::chrono::milliseconds(200));
      EXPECT_THROW(doomed->allreduce(buffer.as<uint32_t>(), kShared, {}, buffer.stream()),
                   gloo::IoException);
    }
    expectRightSum(*world, buffer, kShared, 1);
    world->barrier();
  });
}

REGLOO_ON_HARDWARE(GpuMirror, Hardware::Simulated, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
