// Which memory is lent, which is staged, and how much that holds.

#include <list>
#include <set>

#include "cuda/nic_memory.h"
#include "cuda/pinned.h"
#include "cuda/services.h"
#include "tests/cuda/gpus.h"
#include "tests/support/eventually.h"

namespace regloo::test {
namespace {

using GpuMemory = GpuTest;

void expectMapped(size_t bytes) {
  eventually("the mappings are as expected", [&] { return driverCalls().mappedBytes == bytes; });
}

TEST_P(GpuMemory, OfAnyAllocatorGoesThroughAPoolThatIsMappedOnce) {
  using enum GpuBuffer::From;
  const auto allocators = real() ? std::vector{Malloc, Pool, Pages} : std::vector{Malloc, Pool};
  run(2, Wiring::Shm, [&](const Context& context) {
    const TestStream stream;
    for (const GpuBuffer::From from : allocators) {
      for (const size_t count : {kLarge, kLarge - 1, kMedium}) {
        GpuBuffer buffer(kLargeBytes, stream.get(), from);
        expectRightSum(*context, buffer, count);
      }
    }
    EXPECT_EQ(driverCalls().imported, 1);
    EXPECT_EQ(driverCalls().mappedBytes, 2 * kMappedPoolBytes);
    EXPECT_EQ(driverCalls().stagedBytes, 0);
    context->barrier();  // The pool of a rank that has left is unmapped.
  });
}

TEST_P(GpuMemory, MayBeLargerThanThePool) {
  if (!real()) {
    GTEST_SKIP() << "so much memory is slow to simulate";
  }
  run(2, Wiring::Shm, [](const Context& context) {
    const size_t count = cuda::Pool::kBytes / sizeof(uint32_t) + kLarge;
    GpuBuffer buffer(count * sizeof(uint32_t), nullptr);
    expectRightSum(*context, buffer, kLarge);  // Mapping may be too slow under a debugger.
    buffer.queues = context->rank == 0;
    expectRightSum(*context, buffer, count);
    EXPECT_EQ(driverCalls().stagedBytes, 0);
  });
}

TEST_P(GpuMemory, OfTheLibraryIsZerosAndIsReadInPlaceUntilItIsFreed) {
  run(2, Wiring::Shm, [](const Context& context) {
    for (uint32_t round = 1; round <= 3; round++) {
      {
        GpuBuffer buffer(*context, kLargeBytes, nullptr);
        EXPECT_TRUE(buffer.read<uint32_t>() == std::vector<uint32_t>(kLarge));
        context->broadcast(buffer.as<uint32_t>(), kLarge, 0, buffer.stream());
        context->broadcast(buffer.as<uint32_t>() + 1, kMedium, 1, buffer.stream());
        EXPECT_EQ(driverCalls().imported, round);
      }
      expectMapped(kMappedPoolBytes);
      context->barrier();
    }
  });
}

TEST_P(GpuMemory, IsGivenBackWithTheLastContextThatUsedIt) {
  run(2, Wiring::Shm, [](const Context& context) {
    GpuBuffer buffer(kLargeBytes, nullptr);
    std::array copies{context->split(0, 0), context->split(0, 0)};
    for (const Context& copy : copies) {
      expectRightSum(*copy, buffer, kLarge);
    }
    copies[0].reset();
    EXPECT_EQ(driverCalls().mappedBytes, 2 * kMappedPoolBytes);
    context->barrier();
    copies[1].reset();
    expectMapped(0);
    context->barrier();
  });
}

TEST_P(GpuMemory, StaysWithinThePoolHoweverManyCallsAreInFlight) {
  run(3, Wiring::Shm, [&](const Context& context) {
    const size_t calls = real() ? 100 : 6;
    const TestStream stream;
    const GpuBuffer input(terms(context->rank, 3 * kMedium), stream.get());
    const GpuBuffer output(calls * kMedium * sizeof(uint32_t), stream.get());
    gloo::Call call{.collective = gloo::CollectiveKind::ReduceScatter,
                    .input = input.data(),
                    .count = kMedium,
                    .algorithm = gloo::AlgorithmKind::Ring,
                    .stream = input.stream()};
    call.setElementType<uint32_t>();
    std::vector<gloo::Work> works;
    for (uint32_t index = 0; index < calls; index++) {
      call.tag = context->rank == 1 ? calls - 1 - index : index;
      call.output = output.as<uint32_t>() + call.tag * kMedium;
      works.push_back(context->start(call));
    }
    std::ranges::for_each(works, &gloo::Work::wait);
    const std::vector<uint32_t> sums = totals(3, 3 * kMedium);
    const std::vector<uint32_t> results = output.read<uint32_t>();
    for (size_t index = 0; index < calls; index++) {
      EXPECT_TRUE(std::equal(&results[index * kMedium], &results[index * kMedium] + kMedium,
                             &sums[context->rank * kMedium]));
    }
    EXPECT_LE(driverCalls().mappedBytes, 3 * kMappedPoolBytes);
  });
}

TEST_P(GpuMemory, IsStagedWhileThePoolIsHeld) {
  run(2, Wiring::Shm, [](const Context& context) {
    const auto pool = cuda::Pool::of(cuda::Gpu::withOrdinal(0));
    std::list<cuda::Arena::Block> held;
    while (held.emplace_back(pool->takeCopy(cuda::Pool::kBytes, /*needy=*/true))) {
    }
    GpuBuffer buffer(kLargeBytes, nullptr);
    expectRightSum(*context, buffer, kLarge);
    EXPECT_GT(driverCalls().stagedBytes.exchange(0), 0);

    held.erase(std::prev(held.end(), 2));  // The smallest piece is enough.
    expectRightSum(*context, buffer, kLarge, 1);
    EXPECT_EQ(driverCalls().stagedBytes, 0);
  });
}

TEST_P(GpuMemory, IsStagedForARankThatFailsTheProbe) {
  run(2, Wiring::Shm, [](const Context& context) {
    GpuBuffer buffer(kLargeBytes, nullptr);
    driverCalls().importsZeros = context->rank == 1;
    expectRightSum(*context, buffer, kLarge);
    expectRightSum(*context, buffer, kLarge, 1);
    EXPECT_EQ(driverCalls().imported, 1);
    EXPECT_EQ(driverCalls().stagedBytes > 0, context->rank == 0);
  });
}

TEST_P(GpuMemory, IsStagedIfTheSettingSaysSo) {
  ::setenv("REGLOO_CUDA_IPC", "0", /*replace=*/1);
  run(2, Wiring::Shm, [](const Context& context) {
    GpuBuffer buffer(kLargeBytes, nullptr);
    expectRightSum(*context, buffer, kLarge);
    EXPECT_EQ(driverCalls().mappedBytes, 0);
  });
  ::unsetenv("REGLOO_CUDA_IPC");
}

TEST_P(GpuMemory, MayBelongToRanksOfOneProcessOnOneStream) {
  Processes process(1, [&](int) {
    useHardware(GetParam());
    for (const Wiring wiring : {Wiring::Shm, Wiring::OneDevice}) {
      runThreads(3, wiring, [](const Context& context) {
        GpuBuffer buffer(kLargeBytes, nullptr);
        expectRightSum(*context, buffer, kSmall);
        expectRightSum(*context, buffer, kLarge);
      });
    }
    expectMapped(0);
  });
  EXPECT_EQ(process.wait(0), 0);
}

TEST_P(GpuMemory, GetsThroughWhenUnmatchedSendsHoldThePinnedPool) {
  run(2, Wiring::Tcp, [](const Context& context) {
    constexpr size_t kSends = 340;
    constexpr size_t kSent = 150001;
    const int other = 1 - context->rank;
    const GpuBuffer sent(terms(context->rank, kSent), nullptr);
    GpuBuffer buffer(kLargeBytes, nullptr);
    sent.contents();
    std::vector<gloo::Work> sends;
    while (sends.size() < kSends) {
      sends.push_back(context->sendAsync(sent.as<uint32_t>(), kSent, other, 0, sent.stream()));
    }
    expectRightSum(*context, buffer, kLarge);
    expectRightSum(*context, buffer, kSent / 2);  // It has no room for a copy on the host.
    const GpuBuffer received(kSent * sizeof(uint32_t), nullptr);
    for (const gloo::Work& send : sends) {
      context->recv(received.as<uint32_t>(), kSent, other, 0, received.stream());
      send.wait();
    }
    EXPECT_TRUE(received.read<uint32_t>() == terms(other, kSent));
    EXPECT_GT(driverCalls().pinnedBytes, cuda::pinned::kUsualBytes + (1 << 20));
    EXPECT_LT(driverCalls().pinnedBytes, cuda::pinned::kUsualBytes * 5 / 4);
  });
}

TEST_P(GpuMemory, OfAContextThatALibraryMadeInPassingIsGivenBack) {
  Processes process(1, [](int) {
    // As the runtime does for a `cudaMalloc`.
    const auto start = [] {
      CUcontext context = nullptr;
      cuda::driver().cuDevicePrimaryCtxRetain(&context, 0);
      cuda::driver().cuCtxPushCurrent(context);
    };
    withoutStrayContext([&] {
      useHardware(GetParam());
      start();
    });
    EXPECT_EQ(currentGpuBusId(), "");

    start();
    const GpuBuffer own(terms(0, kSmall), nullptr);
    withoutStrayContext(start);
    EXPECT_NE(currentGpuBusId(), "");
    EXPECT_TRUE(own.read<uint32_t>() == terms(0, kSmall));
  });
  EXPECT_EQ(process.wait(0), 0);
}

// tests/rdma has the rest of GPUDirect, which needs a NIC.
TEST_P(GpuMemory, ForNicsHoldsWhatIsStoredInItsLastSlot) {
  constexpr int kUnsupported = 77;
  Processes process(1, [](int) {
    using cuda::NicMemory;
    useHardware(GetParam());
    int supported = 0;
    cuda::driver().cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED,
                                        0);
    if (supported == 0) {
      ::_exit(kUnsupported);
    }
    NicMemory& memory = cuda::Gpu::withOrdinal(0).nicMemory();
    std::vector<cuda::FreeList<char>::Lease> slots;
    for (const auto use : {NicMemory::kSending, NicMemory::kReceiving}) {
      while (auto slot = memory.takeSlot(use)) {
        slots.push_back(std::move(slot));
      }
    }
    char* const last = slots.back().get();
    EXPECT_EQ(last + NicMemory::kSlotBytes - memory.extent().data, memory.extent().size);
    const std::vector<uint32_t> stored = terms(0, NicMemory::kSlotBytes / sizeof(uint32_t));
    std::vector<uint32_t> loaded(stored.size());
    memory.store(last, reinterpret_cast<const char*>(stored.data()), NicMemory::kSlotBytes);
    memory.load(reinterpret_cast<char*>(loaded.data()), last, NicMemory::kSlotBytes);
    EXPECT_TRUE(loaded == stored);
  });
  const int status = process.wait(0);
  if (status == kUnsupported) {
    GTEST_SKIP() << "this GPU does not support GPUDirect RDMA";
  }
  EXPECT_EQ(status, 0);
}

REGLOO_ON_HARDWARE(GpuMemory, Hardware::Simulated, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
