// GPUDirect RDMA from end to end, between the simulated driver's GPUs.

#include "cuda/nic_memory.h"
#include "gloo/connect.h"
#include "tests/cuda/gpus.h"
#include "tests/engine/victims.h"
#include "tests/rdma/gpu_access.h"
#include "tests/rdma/ibverbs_shim.h"
#include "tests/rdma/libfabric_shim.h"

namespace regloo::test {
namespace {

using cuda::NicMemory;

// Three pieces, so that a slot is filled more than once.
constexpr size_t kBytes = kLarge * sizeof(uint32_t);
static_assert(kBytes > NicMemory::kSlotBytes);
// The fewest elements that are not staged, as the guest is slow.
constexpr size_t kFewest = (size_t{1} << 20) / sizeof(uint32_t);
constexpr size_t kFewestBytes = kFewest * sizeof(uint32_t);

size_t freeSlots(NicMemory::Use use) {
  std::vector<cuda::FreeList<char>::Lease> slots;
  while (auto slot = cuda::Gpu::withOrdinal(0).nicMemory().takeSlot(use)) {
    slots.push_back(std::move(slot));
  }
  return slots.size();
}

size_t takeWrittenBytes() {
  return gpuAccess().writtenBytes.exchange(0);
}

/// From rank 0 to rank 1, each with its buffer on the GPU unless it is `onHost`.
void expectMessageArrives(gloo::Context& context, size_t count, int onHost = -1) {
  const std::vector<uint32_t> sent = terms(0, count, onHost);
  std::vector<uint32_t> host = context.rank == 0 ? sent : std::vector<uint32_t>(count);
  const GpuBuffer buffer(host, nullptr);
  const bool onGpu = context.rank != onHost;
  uint32_t* const data = onGpu ? buffer.as<uint32_t>() : host.data();
  const gloo::DeviceStream stream = onGpu ? buffer.stream() : gloo::DeviceStream();
  if (context.rank == 0) {
    context.send(data, count, 1, 0, stream);
  } else {
    context.recv(data, count, 0, 0, stream);
    EXPECT_TRUE((onGpu ? buffer.read<uint32_t>() : host) == sent);
  }
}

class GpuDirect : public WiringTest {
 protected:
  /// Ranks are processes, and all but the victim must succeed. The probe has not yet run.
  void run(int size, const RankBody& body, int victim = -1) {
    const TempDirectory store;
    Processes ranks(size, [&](int rank) {
      ::setenv("REGLOO_IFNAME", "lo", 1);
      useHardware(Hardware::Simulated);
      if (ibverbs()) {
        ::setenv("REGLOO_CARDS", nics_ == 1 ? "rxe0" : "rxe0,rxe1", 1);
        VerbsShim::install();
      } else {
        install({.nics = nics_});
      }
      gpuAccess().grant = ibverbs() ? GpuAccess::kDmabuf : GpuAccess::kPeerMemory;
      const Context context =
          gloo::connect({rank, size, "file://" + store.path().string(),
                         ibverbs() ? "ibverbs" : "libfabric", std::chrono::seconds(120)});
      body(context);
    });
    for (int rank = 0; rank < size; rank++) {
      EXPECT_EQ(ranks.wait(rank), rank == victim ? 128 + SIGKILL : 0) << "rank " << rank;
    }
  }

  static bool probe(const Context& context) {
    const bool passed = context->getDevice()->hasGPUDirect();
    takeWrittenBytes();
    return passed;
  }

  static bool ibverbs() { return GetParam() == Wiring::Ibverbs; }

  int nics_ = 1;
};

TEST_P(GpuDirect, ProbesEveryNicAndWritesThroughAll) {
  nics_ = 2;
  run(2, [](const Context& context) {
    ASSERT_TRUE(probe(context));
    EXPECT_EQ(gpuAccess().registrations, 2);
    expectMessageArrives(*context, kFewest);
    EXPECT_EQ(takeWrittenBytes(), context->rank == 0 ? kFewestBytes : 0);
    expectMessageArrives(*context, kFewest, /*onHost=*/1);
    context->barrier();
  });
}

TEST_P(GpuDirect, CarriesLargeMessagesAndKeepsItsSlots) {
  run(2, [](const Context& context) {
    static size_t flushes = 0;
    const_cast<cuda::Driver&>(cuda::driver()).cuFlushGPUDirectRDMAWrites.attempt = [](auto...) {
      flushes++;
      return CUDA_SUCCESS;
    };
    expectMessageArrives(*context, kLarge);
    EXPECT_EQ(flushes, context->rank == 0 ? 1 : 4) << "One for the probe, and one for each piece.";
    EXPECT_GT(takeWrittenBytes(), context->rank == 0 ? kBytes : 0) << "The probe runs unasked.";
    EXPECT_TRUE(probe(context));

    // Only ibverbs can write to the host's memory.
    expectMessageArrives(*context, kFewest, /*onHost=*/0);
    expectMessageArrives(*context, kFewest, /*onHost=*/1);
    EXPECT_EQ(takeWrittenBytes(), ibverbs() && context->rank == 0 ? kFewestBytes : 0);
    EXPECT_EQ(gpuAccess().registrations, 1);
    EXPECT_EQ(freeSlots(NicMemory::kSending), NicMemory::kSlots);
    EXPECT_EQ(freeSlots(NicMemory::kReceiving), NicMemory::kSlots);
    context->barrier();
  });
}

TEST_P(GpuDirect, IsNotUsedIfOneRanksProbeFails) {
  run(2, [](const Context& context) {
    gpuAccess().cuts = context->rank == 1;
    EXPECT_EQ(probe(context), context->rank == 0);
    GpuBuffer buffer(2 * kFewestBytes, nullptr);
    expectRightSum(*context, buffer, 2 * kFewest);
    EXPECT_EQ(takeWrittenBytes(), 0);
    context->barrier();
  });
}

TEST_P(GpuDirect, GivesWayToStagingWhenAWriteFailsInMidMessage) {
  run(2, [](const Context& context) {
    ASSERT_TRUE(probe(context));
    gpuAccess().soundBytes = NicMemory::kPieceBytes;
    gpuAccess().fails = context->rank == 0;
    if (ibverbs()) {
      expectMessageArrives(*context, 3 * kFewest);
    } else {
      GpuBuffer buffer(2 * kBytes, nullptr);  // Each half is sent while it is overwritten.
      expectRightSum(*context, buffer, 2 * kLarge);
    }
    EXPECT_EQ(freeSlots(NicMemory::kReceiving), NicMemory::kSlots - context->rank);
    EXPECT_EQ(takeWrittenBytes() > NicMemory::kPieceBytes, context->rank == 0 || !ibverbs());
    expectMessageArrives(*context, kFewest);
    EXPECT_EQ(takeWrittenBytes(), 0) << "It has tried that peer again.";
    context->barrier();
  });
}

TEST_P(GpuDirect, RetiresTheSlotOfASenderKilledInMidMove) {
  const SharedCounter writing;
  const auto body = [&](const Context& context) {
    ASSERT_TRUE(probe(context));
    const GpuBuffer buffer(kBytes, nullptr);
    auto* const data = buffer.as<uint32_t>();
    gpuAccess().holds = true;
    context->barrier();
    // Rank 2 dies with one write to it and one from it under way.
    std::vector<gloo::Work> calls;
    if (context->rank != 1) {
      calls.push_back(context->sendAsync(data, kLarge, context->rank == 0 ? 2 : 1, 0, nullptr));
    }
    const GpuBuffer target(kBytes, nullptr);
    if (context->rank != 0) {
      calls.push_back(context->recvAsync(target.as<uint32_t>(), kLarge, context->rank == 1 ? 2 : 0,
                                         0, nullptr));
    }
    if (context->rank != 1) {
      eventually("a write has begun", [] { return gpuAccess().writtenBytes > 0; });
      writing.add();
    }
    if (context->rank == 2) {
      writing.await(2);
      ::raise(SIGKILL);
    }
    EXPECT_THAT(errorOf<gloo::IoException>([&] { calls[0].wait(); }), blamesTheDeathOf(2));
    EXPECT_EQ(freeSlots(NicMemory::kReceiving), NicMemory::kSlots - context->rank);
    EXPECT_EQ(freeSlots(NicMemory::kSending), NicMemory::kSlots);

    gpuAccess().holds = false;
    takeWrittenBytes();
    const Context survivors = context->shrink();
    expectMessageArrives(*survivors, kFewest);
    EXPECT_EQ(takeWrittenBytes(), context->rank == 0 ? kFewestBytes : 0);
    survivors->barrier();
  };
  run(3, body, /*victim=*/2);
}

REGLOO_ON_WIRINGS(GpuDirect, REGLOO_FABRICS);

using GpuDirectCalls = GpuDirect;

TEST_P(GpuDirectCalls, MatchTheReference) {
  run(3, [](const Context& context) {
    const TestStream stream;
    const auto place = [&](const std::vector<char>& contents) {
      return std::make_unique<GpuBuffer>(contents, stream.get());
    };
    ASSERT_TRUE(probe(context));
    std::mt19937_64 seeds(1);
    tryEveryAlgorithm(*context, seeds, {1000000, 1, place});
    EXPECT_GT(takeWrittenBytes(), 0);
    context->barrier();
  });
}

TEST_P(GpuDirectCalls, AreStagedIfAPieceIsTooLongForTheProvider) {
  run(2, [](const Context& context) {
    gpuAccess().mostWriteBytes = kFewestBytes;
    ASSERT_TRUE(probe(context));
    expectMessageArrives(*context, 2 * kFewest);
    EXPECT_EQ(takeWrittenBytes(), 0);
    EXPECT_EQ(freeSlots(NicMemory::kReceiving), NicMemory::kSlots);
    expectMessageArrives(*context, kFewest);
    EXPECT_EQ(takeWrittenBytes(), context->rank == 0 ? kFewestBytes : 0);
    context->barrier();
  });
}

REGLOO_ON_WIRINGS(GpuDirectCalls, Wiring::LibfabricTcp);

}  // namespace
}  // namespace regloo::test
