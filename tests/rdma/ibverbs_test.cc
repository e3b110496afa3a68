// How ibverbs moves and registers memory. The general suites run over it too.

#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "gloo/broadcast_one_to_all.h"
#include "gloo/connect.h"
#include "gloo/rendezvous/hash_store.h"
#include "tests/rdma/ibverbs_fixture.h"
#include "tests/support/eventually.h"

namespace regloo::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// As in a container: a real limit, and no CAP_IPC_LOCK.
void limitLockedMemory(rlim_t soft, rlim_t hard) {
  const rlimit limit{soft, hard};
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
}

TEST_F(Ibverbs, SmallMessagesGoInlineAndLargeOnesAreNotCopied) {
  run(2, [&](const Context& context) {
    const auto& counts = shim_->counts;
    // The work requests for one message, and the bytes that went through the pool.
    const auto costOf = [&](size_t bytes) {
      context->barrier();
      std::vector<char> data(bytes);
      const std::array<size_t, 4> before{counts.inlineSends, counts.sends, counts.moves,
                                         counts.sentBytes};
      context->broadcast(data.data(), bytes, 0);
      return std::array<size_t, 4>{counts.inlineSends - before[0], counts.sends - before[1],
                                   counts.moves - before[2], counts.sentBytes - before[3]};
    };
    const std::array costs{costOf(8), costOf(8 << 10), costOf(4 * kMebibyte)};
    if (context->rank == 0) {
      EXPECT_THAT(costs[0], ElementsAre(1, 1, 0, 72));
      EXPECT_THAT(costs[1], ElementsAre(0, 1, 0, (8 << 10) + 64));
      // A slow call also makes inquiries.
      EXPECT_THAT(costs[2], ElementsAre(testing::_, testing::Le(16), 0, testing::Lt(2048)));
    } else {
      EXPECT_EQ(costs[2][2], 8);
    }
    EXPECT_EQ(counts.remoteRegistrations, 0);
    EXPECT_EQ(counts.registrations, 1);
  });
}

TEST_F(Ibverbs, AnAllreduceRegistersItsBufferOnceAndCopiesNothing) {
  // The guest is slow. VERBS_TEST_MIB gives another size.
  const char* const asked = std::getenv("VERBS_TEST_MIB");
  const size_t bytes = (asked != nullptr ? std::stoul(asked) : 8) * kMebibyte;
  for (const int size : {2, 4}) {
    run(size, [&](const Context& context) {
      const auto& counts = shim_->counts;
      Words words(bytes / sizeof(uint32_t), 1);
      context->allreduce(words.data(), words.size());  // Registers the landings.
      const std::array<size_t, 3> before{counts.sentBytes, counts.movedBytes,
                                         counts.registrationsMade};
      const size_t lasting = counts.registrations;
      context->allreduce(words.data(), words.size());
      EXPECT_EQ(std::ranges::count(words, size * size), words.size());
      EXPECT_LT(counts.sentBytes - before[0], bytes / 300);
      EXPECT_EQ(counts.movedBytes - before[1], 2 * bytes / size * (size - 1));
      EXPECT_EQ(counts.registrationsMade - before[2], 1 + counts.registrations - lasting);
    });
  }
}

TEST_F(Ibverbs, TheNextPieceIsAskedForBeforeTheFirstHasArrived) {
  run(2, [&](const Context& context) {
    const Context doomed = context->split(0, context->rank);
    shim_->holdsMoves = true;
    Words words(4 * kLargeCount);
    const gloo::Work work = doomed->allreduceAsync(words.data(), words.size());
    eventually("two reads are under way", [&] { return shim_->counts.moves >= 2; });
    context->barrier();
    doomed->abort("enough");
    EXPECT_THROW(work.wait(), gloo::IoException);
    EXPECT_EQ(shim_->counts.remoteRegistrations, 0);
  });
}

TEST_F(Ibverbs, TheLibrarysMemoryAndThatOfAClassAreRegisteredOnceForAllCalls) {
  run(2, [&](const Context& context) {
    const auto& counts = shim_->counts;
    const auto expectOneRegistration = [&](const std::function<void()>& call) {
      const size_t before = counts.registrationsMade;
      for (int round = 0; round < 3; round++) {
        call();
      }
      EXPECT_EQ(counts.registrationsMade - before, 1);
    };
    {
      const auto own = context->allocate<uint32_t>(kLargeCount);
      expectOneRegistration([&] { expectBroadcastWorks(context, own.data(), kLargeCount, 1); });
    }
    eventually("it is let go", [&] { return counts.registrations == 1; });

    Words words(kLargeCount, 1);
    {
      gloo::BroadcastOneToAll<uint32_t> broadcast(context, {words.data()}, words.size());
      expectOneRegistration([&] { broadcast.run(); });
    }
    EXPECT_EQ(counts.registrations, 1);
  });
}

TEST_F(Ibverbs, ABudgetThatIsSetBoundsTheUsersBuffersToo) {
  run(
      2, [](int) { ::setenv("REGLOO_PINNED_MIB", "6", 1); },
      [&](const Context& context) {
        Words words(8 * kLargeCount, 1);
        context->allreduce(words.data(), words.size());
        EXPECT_TRUE(words == Words(words.size(), 2));
        EXPECT_LE(shim_->counts.peakRegisteredBytes, 6 * kMebibyte);
      });
}

TEST_F(Ibverbs, PacketsOfABatchShareACompletion) {
  run(2, [&](const Context& context) {
    Words words(30'000);
    for (int round = 0; round < 10; round++) {
      expectBroadcastWorks(context, words.data(), words.size(), round);
      context->barrier();
    }
    EXPECT_TRUE(context->rank == 1 || shim_->counts.signalledSends < shim_->counts.sends / 2);
  });
}

TEST_F(Ibverbs, SplitsAtTheNicsLargestMessage) {
  run(
      2, [&](int) { shim_->mostMessageBytes = 64 << 10; },
      [&](const Context& context) {
        expectLargeBroadcastWorks(context);
        EXPECT_GE(shim_->counts.moves, context->rank == 1 ? 17 : 0);
        expectPutAndGetWork(context, (16 << 10) + 1);
      });
}

TEST_F(Ibverbs, ABurstKeepsWithinTheSendQueue) {
  run(2, [](const Context& context) {
    Words words = context->rank == 0 ? termsOf(0, 300) : Words(300);
    std::vector<gloo::Work> works;
    for (uint32_t& word : words) {
      works.push_back(context->broadcastAsync(&word, 1, 0));
    }
    std::ranges::for_each(works, [](gloo::Work& work) { work.wait(); });
    EXPECT_EQ(words, termsOf(0, 300));
  });
}

TEST_F(Ibverbs, PutsAndGets) {
  run(2, [&](const Context& context) {
    for (const size_t count : {size_t{1}, kLargeCount}) {
      expectPutAndGetWork(context, count);
    }
    const auto empty = context->createUnboundBuffer(nullptr, 0);
    const auto key = shareKey(context, empty.get());
    if (context->rank == 0) {
      empty->put(*key, 0, 0, 0, 0);
      EXPECT_TRUE(empty->waitSend());
    }
    EXPECT_THROW(context->deserializeRemoteKey("rubbish"), gloo::EnforceNotMet);
    EXPECT_EQ(shim_->counts.remoteRegistrations, 0);
  });
}

TEST_F(Ibverbs, RanksThatShareADevicePutAndGet) {
  gloo::rendezvous::HashStore store;
  Device device = makeDevice(Wiring::Ibverbs);
  onThreads(2, [&](int rank) {
    const auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
    context->connectFullMesh(store, device);
    expectPutAndGetWork(context, 100);
  });
}

TEST_F(Ibverbs, AStaleKeyFailsOnlyItsOwnPut) {
  run(2, [](const Context& context) {
    Words words(100, context->rank);
    auto buffer = bufferOver(context, words);
    const auto key = shareKey(context, buffer.get());
    if (context->rank == 1) {
      buffer.reset();
    }
    context->barrier();
    if (context->rank == 0) {
      buffer->put(*key, 0, 0, 0, key->size);
      EXPECT_THAT(errorOf<gloo::IoException>([&] { buffer->waitSend(); }),
                  AllOf(HasSubstr("to rank 1"), HasSubstr("IBV_WC_REM_ACCESS_ERR (10"),
                        HasSubstr("must outlive")));
    }
    expectPutAndGetWork(context, 100);
    EXPECT_EQ(words, Words(100, context->rank));
  });
}

TEST_F(Ibverbs, ACallThatFailsInMidMoveLetsGoAndSparesOtherContexts) {
  run(2, [&](const Context& context) {
    Words ordinary(kLargeCount);
    const auto own = context->allocate<uint32_t>(kLargeCount);
    for (uint32_t* const words : {ordinary.data(), own.data()}) {
      const Context doomed = context->split(0, context->rank);
      shim_->holdsMoves = true;
      shim_->counts.moves = 0;
      gloo::Work work = doomed->broadcastAsync(words, kLargeCount, 0);
      if (context->rank == 1) {
        eventually("the move has begun", [&] { return shim_->counts.moves > 0; });
        doomed->abort("enough");
      }
      EXPECT_THROW(work.wait(), gloo::IoException);
      EXPECT_EQ(shim_->counts.registrations, 1);
      shim_->holdsMoves = false;
      shim_->counts.movedBytes = 0;
      expectLargeBroadcastWorks(context);
      EXPECT_EQ(shim_->counts.movedBytes, context->rank == 1 ? kLargeCount * 4 : 0);
    }
  });
}

TEST_F(Ibverbs, MemoryMappedAgainAtTheSameAddressIsTheNewMemory) {
  run(2, [](const Context& context) {
    constexpr size_t kBytes = kLargeCount * sizeof(uint32_t);
    void* place = nullptr;
    for (int round = 0; round < 2; round++) {
      place = ::mmap(place, kBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (round > 0 ? MAP_FIXED : 0), -1, 0);
      expectBroadcastWorks(context, static_cast<uint32_t*>(place), kLargeCount, round);
    }
  });
}

TEST_F(Ibverbs, WorksWithinARealLimitOnLockedMemory) {
  run(
      2, [](int) { limitLockedMemory(0, 64 << 10); },
      [&](const Context& context) {
        expectLargeBroadcastWorks(context);
        expectPutAndGetWork(context, 1000);
        Words tooLarge(kLargeCount);
        EXPECT_THAT(
            errorOf<gloo::IoException>([&] { bufferOver(context, tooLarge)->getRemoteKey(); }),
            HasSubstr("--ulimit memlock=-1"));
      });
}

TEST_F(Ibverbs, DevicesAndLargeMessagesLeaveHalfTheLimitToTheDriver) {
  constexpr size_t kLimit = 2 * kMebibyte;
  run(
      2, [](int) { limitLockedMemory(kLimit, kLimit); },
      [&](const Context& context) {
        expectLargeBroadcastWorks(context);
        EXPECT_EQ(shim_->counts.moves > 0, context->rank == 1);
        std::array<Context, 5> others;
        std::ranges::generate(others, [&] { return connect(context->rank, 2, "ibverbs"); });
        EXPECT_LE(shim_->counts.peakRegisteredBytes, kLimit / 2);
      });
}

TEST_F(Ibverbs, ALimitThatIsTooLowOnOneRankIsToldToAll) {
  start(4, [&](int rank) {
    if (rank == 2) {
      limitLockedMemory(16 << 10, 16 << 10);
    }
    EXPECT_THAT(errorOf<gloo::IoException>([&] { connect(rank, 4, "ibverbs"); }),
                AllOf(HasSubstr("rank 2"), HasSubstr("ibv_reg_mr on rxe0:1"),
                      HasSubstr("is 16384 bytes"), HasSubstr("32768 more bytes"),
                      HasSubstr("--ulimit memlock=-1"), testing::Not(HasSubstr("Timed out"))));
  });
}

TEST_F(Ibverbs, AllToAllKeepsToOneRegistrationUnderTheNicsCap) {
  run(
      8, [&](int) { shim_->mostRegisteredBytes = 100 << 10; },
      [&](const Context& context) {
        constexpr size_t kCount = 1000;
        Words output(kCount * context->size);
        context->alltoall(Words(output.size(), context->rank).data(), output.data(), kCount);
        for (size_t index = 0; index < output.size(); index++) {
          ASSERT_EQ(output[index], index / kCount);
        }
        EXPECT_EQ(shim_->counts.registrations, 1);
      });
}

}  // namespace
}  // namespace regloo::test
