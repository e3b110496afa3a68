// Small calls, which run on copies in the shared heap.

#include <list>

#include "cuda/pinned.h"
#include "tests/cuda/gpus.h"
#include "tests/engine/victims.h"

namespace regloo::test {
namespace {

using GpuMirror = GpuTest;

constexpr size_t kSharedBytes = kShared * sizeof(uint32_t);

TEST_P(GpuMirror, HasOnePoolForAllContexts) {
  run(3, Wiring::Shm, [](const Context& world) {
    GpuBuffer buffer(kSharedBytes, nullptr);
    expectRightSum(*world, buffer, kSmall);
    EXPECT_EQ(driverCalls().pinnedHeapBytes, 0);
    for (uint32_t salt = 0; salt < 3; salt++) {
      expectRightSum(*world->split(0, 0), buffer, kShared - salt, salt);
    }
    EXPECT_EQ(driverCalls().pinnedHeapBytes, cuda::pinned::kSharedBytes);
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
      cuda::pinned::prepareShared(cuda::Gpu::withOrdinal(0));
      std::list<cuda::Arena::Block> taken;
      while (context->rank == 1 && taken.emplace_back(cuda::pinned::takeShared(1 << 16))) {
      }
      expectRightSum(*context, buffer, count, 1);
      while (context->rank == 1 && taken.emplace_back(cuda::pinned::takeIfSpare(1 << 16))) {
      }
      expectRightSum(*context, buffer, count, 2);
      taken.clear();
      expectRightSum(*context, buffer, count, 3);
      EXPECT_TRUE(cuda::pinned::takeShared(cuda::pinned::kSharedBytes));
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

TEST_P(GpuMirror, OutlivesAPeerThatDiesInTheCall) {
  runWithVictims(
      3, {1}, Wiring::Shm, onGpu([](const Context& context) {
        GpuBuffer buffer(kSharedBytes, nullptr);
        expectRightSum(*context, buffer, kShared);
        const auto start = [&] {
          return context->allreduceAsync(buffer.as<uint32_t>(), kShared, {}, buffer.stream());
        };
        if (context->rank == 1) {
          const gloo::Work unfinished = start();
          eventually("it makes its copy", [&] { return driverCalls().stagedBytes > kSharedBytes; });
          ::raise(SIGKILL);
        }
        EXPECT_THAT(errorOf<gloo::IoException>([&] {
                      start().wait();
                      start().wait();
                    }),
                    blamesTheDeathOf(1));
        expectRightSum(*context->shrink(), buffer, kShared, 1);
      }));
}

REGLOO_ON_HARDWARE(GpuMirror, Hardware::Simulated, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
