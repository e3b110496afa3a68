// Which memory is lent, which is staged, and how much that holds.

#include <list>
#include <set>

#include "cuda/nic_memory.h"
#include "cuda/pinned.h"
#include "tests/cuda/gpus.h"

namespace regloo::test {
namespace {

using GpuMemory = GpuTest;
constexpr size_t kLargeBytes = kLarge * sizeof(uint32_t);

TEST_P(GpuMemory, IsMappedOnceWhereverACallPointsIntoIt) {
  run(2, Wiring::Shm, [](const Context& context) {
    GpuBuffer buffer(kLargeBytes, nullptr);
    for (const size_t count : {kLarge, kLarge - 1, kMedium}) {
      expectRightSum(*context, buffer, count);
    }
    EXPECT_EQ(driverCalls().opened, 1);
    EXPECT_EQ(driverCalls().pinnedBytes, 0);
  });
}

TEST_P(GpuMemory, IsMappedAnewWhenItsAddressIsUsedAgain) {
  run(2, Wiring::Shm, [](const Context& context) {
    std::set<const char*> addresses;
    constexpr size_t kRounds = 6;
    for (size_t round = 0; round < kRounds; round++) {
      GpuBuffer buffer(kLargeBytes, nullptr);
      addresses.insert(buffer.data());
      expectRightSum(*context, buffer, kLarge, round);
      EXPECT_EQ(driverCalls().opened, round + 1);
      EXPECT_EQ(driverCalls().closed, round) << "a mapping keeps freed memory alive";
    }
    EXPECT_LT(addresses.size(), kRounds);
  });
}

TEST_P(GpuMemory, IsNotKeptMappedByACallThatWaitsForAnotherRank) {
  run(3, Wiring::Shm, [](const Context& context) {
    std::optional<GpuBuffer> own(std::in_place, terms(context->rank, kMedium), nullptr);
    const GpuBuffer all(3 * kMedium * sizeof(uint32_t), nullptr);
    const auto gather = [&] {
      return context->gatherAsync(own->as<uint32_t>(), all.as<uint32_t>(), kMedium, 0,
                                  all.stream());
    };
    const gloo::Work gathering = context->rank < 2 ? gather() : gloo::Work();
    char go = 0;
    if (context->rank == 0) {
      const GpuBuffer next(kMedium * sizeof(uint32_t), nullptr);
      context->recv(next.as<uint32_t>(), kMedium, 1, 0, next.stream());
      EXPECT_TRUE(next.read<uint32_t>() == terms(5, kMedium));
      EXPECT_EQ(driverCalls().closed, 1);
      context->send(&go, 1, 2);
      gathering.wait();
    } else if (context->rank == 1) {
      gathering.wait();
      own.emplace(terms(5, kMedium), nullptr);
      context->send(own->as<uint32_t>(), kMedium, 0, 0, own->stream());
    } else {
      context->recv(&go, 1, 0);
      gather().wait();
    }
  });
}

// The driver packs these into one block.
TEST_P(GpuMemory, MayBeSmallAllocationsSideBySide) {
  run(2, Wiring::Shm, [](const Context& context) {
    std::list<GpuBuffer> buffers;
    for (uint32_t round = 0; round < 8; round++) {
      buffers.emplace_back(kMedium * sizeof(uint32_t), nullptr);
      if (buffers.size() > 3) {
        buffers.pop_front();
      }
      for (GpuBuffer& buffer : buffers) {
        expectRightSum(*context, buffer, kMedium, round);
      }
    }
    EXPECT_EQ(driverCalls().pinnedBytes, 0);
  });
}

TEST_P(GpuMemory, IsUnmappedWithTheLastContextThatUsedIt) {
  run(2, Wiring::Shm, [](const Context& context) {
    GpuBuffer buffer(kLargeBytes, nullptr);
    std::array copies{context->split(0, 0), context->split(0, 0)};
    for (const Context& copy : copies) {
      expectRightSum(*copy, buffer, kLarge);
    }
    copies[0].reset();
    EXPECT_EQ(driverCalls().closed, 0);
    copies[1].reset();
    EXPECT_EQ(driverCalls().opened, 1);
    EXPECT_EQ(driverCalls().closed, 1);
  });
}

TEST_P(GpuMemory, IsStagedIfItCannotBeExportedOrMapped) {
  run(3, Wiring::Shm, [](const Context& context) {
    const TestStream stream;
    GpuBuffer buffer(kLargeBytes, stream.get(),
                     context->rank == 1 ? GpuBuffer::From::Pool : GpuBuffer::From::Malloc);
    driverCalls().refuseToOpen = context->rank == 2;
    expectRightSum(*context, buffer, kLarge);
    const size_t attempts = driverCalls().opened;
    expectRightSum(*context, buffer, kLarge, 1);
    EXPECT_EQ(driverCalls().opened, attempts);
    EXPECT_GT(driverCalls().pinnedBytes, 0);
  });
}

TEST_P(GpuMemory, IsStagedIfTheSettingSaysSo) {
  ::setenv("REGLOO_CUDA_IPC", "0", /*replace=*/1);
  run(2, Wiring::Shm, [](const Context& context) {
    GpuBuffer buffer(kLargeBytes, nullptr);
    expectRightSum(*context, buffer, kLarge);
    EXPECT_EQ(driverCalls().opened, 0);
  });
  ::unsetenv("REGLOO_CUDA_IPC");
}

TEST_P(GpuMemory, IsStagedBetweenRanksOfOneProcess) {
  Processes process(1, [&](int) {
    useHardware(GetParam());
    for (const Wiring wiring : {Wiring::Shm, Wiring::OneDevice}) {
      runThreads(3, wiring, [](const Context& context) {
        const TestStream stream;
        GpuBuffer buffer(kLargeBytes, stream.get());
        expectRightSum(*context, buffer, kSmall);
        expectRightSum(*context, buffer, kLarge);
      });
    }
    EXPECT_EQ(driverCalls().opened, 0);
  });
  EXPECT_EQ(process.wait(0), 0);
}

TEST_P(GpuMemory, GetsThroughWhenUnmatchedSendsHoldThePinnedPool) {
  run(2, Wiring::Tcp, [](const Context& context) {
    using cuda::PinnedBlock;
    constexpr size_t kSends = PinnedBlock::kMostLarge + 8;
    const int other = 1 - context->rank;
    const GpuBuffer sent(terms(context->rank, kMedium), nullptr);
    GpuBuffer buffer(kLargeBytes, nullptr);
    sent.contents();
    std::vector<gloo::Work> sends;
    while (sends.size() < kSends) {
      sends.push_back(context->sendAsync(sent.as<uint32_t>(), kMedium, other, 0, sent.stream()));
    }
    expectRightSum(*context, buffer, kLarge);
    expectRightSum(*context, buffer, kMedium / 2);  // It has no room for a copy on the host.
    const GpuBuffer received(kMedium * sizeof(uint32_t), nullptr);
    for (const gloo::Work& send : sends) {
      context->recv(received.as<uint32_t>(), kMedium, other, 0, received.stream());
      send.wait();
    }
    EXPECT_TRUE(received.read<uint32_t>() == terms(other, kMedium));
    EXPECT_GT(driverCalls().pinnedBytes, PinnedBlock::kMostLarge * PinnedBlock::kLargeBytes);
    EXPECT_LT(driverCalls().pinnedBytes, (PinnedBlock::kMostLarge + 1) * PinnedBlock::kLargeBytes);
  });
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
