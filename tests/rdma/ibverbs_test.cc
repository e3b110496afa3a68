// What is particular to ibverbs. The general suites run over it too.

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <thread>

#include "gloo/broadcast_one_to_all.h"
#include "gloo/connect.h"
#include "gloo/rendezvous/hash_store.h"
#include "tests/engine/devices.h"
#include "tests/rdma/ibverbs_shim.h"
#include "tests/support/eventually.h"
#include "transport/rdma/ibverbs/ports.h"

namespace regloo::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<uint32_t>;

constexpr size_t kMebibyte = size_t{1} << 20;
constexpr size_t kLargeCount = kMebibyte / sizeof(uint32_t) + 1;

class Ibverbs : public testing::Test {
 protected:
  void SetUp() override { REGLOO_SKIP_WITHOUT(Wiring::Ibverbs); }

  /// Ranks are processes, each with a shim. They connect after `prepare`.
  void run(int size, const std::function<void(int)>& prepare, const RankBody& body) {
    start(size, [&](int rank) {
      prepare(rank);
      const Context context = connect(rank, size, "ibverbs");
      body(context);
      context->barrier();
    });
  }

  void run(int size, const RankBody& body) {
    run(
        size, [](int) {}, body);
  }

  void start(int size, const std::function<void(int)>& body) {
    Processes ranks(size, [&](int rank) {
      ::setenv("REGLOO_IFNAME", "lo", 1);
      ::setenv("REGLOO_SHM", "0", 1);
      ::setenv("REGLOO_CARDS", "rxe0", 1);
      shim_ = &VerbsShim::install();
      body(rank);
    });
    for (int rank = 0; rank < size; rank++) {
      EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
    }
  }

  Context connect(int rank, int size, const std::string& transport) const {
    return gloo::connect(
        {rank, size, "file://" + directory_.path().string(), transport, std::chrono::seconds(120)});
  }

  VerbsShim* shim_ = nullptr;
  TempDirectory directory_;
};

void expectBroadcastWorks(const Context& context, uint32_t* data, size_t count, int seed) {
  const Words expected = termsOf(seed, count);
  if (context->rank == 0) {
    std::ranges::copy(expected, data);
  }
  context->broadcast(data, count, 0);
  EXPECT_TRUE(std::equal(expected.begin(), expected.end(), data));
}

void expectLargeBroadcastWorks(const Context& context) {
  expectBroadcastWorks(context, Words(kLargeCount).data(), kLargeCount, 0);
}

/// Rank 1's key for a buffer, on every rank.
std::unique_ptr<gloo::transport::RemoteKey> shareKey(const Context& context,
                                                     gloo::transport::UnboundBuffer* buffer) {
  std::array<char, 1024> text{};
  if (context->rank == 1) {
    std::ranges::copy(buffer->getRemoteKey()->serialize(), text.begin());
  }
  context->broadcast(text.data(), text.size(), 1);
  return context->deserializeRemoteKey(text.data());
}

auto bufferOver(const Context& context, Words& words) {
  return context->createUnboundBuffer(words.data(), words.size() * sizeof words[0]);
}

void expectPutAndGetWork(const Context& context, size_t count) {
  const size_t bytes = count * sizeof(uint32_t);
  Words words = context->rank == 0 ? termsOf(0, count) : Words(count + 2, 7);
  const auto buffer = bufferOver(context, words);
  const auto key = shareKey(context, buffer.get());
  Words expected = termsOf(0, count);
  expected.insert(expected.begin(), 7);
  expected.push_back(7);
  if (context->rank == 0) {
    EXPECT_THROW(buffer->put(*key, 0, 1, 0, bytes), gloo::EnforceNotMet);
    EXPECT_THROW(buffer->get(*key, 0, 0, 9, bytes), gloo::EnforceNotMet);
    buffer->put(*key, 0, 0, 4, bytes);
    int owner = -1;
    buffer->waitSend(&owner);
    EXPECT_EQ(owner, 1);
    Words copy(count + 2);
    const auto reader = bufferOver(context, copy);
    reader->get(*key, 0, 0, 0, key->size);
    reader->waitSend();
    EXPECT_TRUE(copy == expected);
  }
  context->barrier();
  EXPECT_TRUE(context->rank != 1 || words == expected);
}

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
    EXPECT_EQ(shim_->counts.remoteRegistrations, 2) << "Only the landings may stay.";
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

TEST_F(Ibverbs, ChoosesARoutableGidWhereverItLies) {
  start(1, [&](int) {
    const auto entry = [](uint32_t index, ibv_gid_type type, const char* address) {
      ibv_gid_entry made{{}, index, 1, type, 0};
      ::inet_pton(AF_INET6, address, made.gid.raw);
      return made;
    };
    shim_->gids = {entry(0, IBV_GID_TYPE_ROCE_V1, "fe80::1"),
                   entry(1, IBV_GID_TYPE_ROCE_V2, "fe80::1"),
                   entry(2, IBV_GID_TYPE_ROCE_V2, "::ffff:169.254.0.1"),
                   entry(4, IBV_GID_TYPE_ROCE_V1, "::ffff:198.18.0.1"),
                   entry(7, IBV_GID_TYPE_ROCE_V2, "2001:db8::1"),
                   entry(9, IBV_GID_TYPE_ROCE_V2, "::ffff:198.18.0.1")};
    EXPECT_EQ(ibverbs::choosePorts({"", 0, 4})[0].gids[0].index, 4);
    EXPECT_THAT(errorOf<gloo::InvalidOperationException>([] {
                  ibverbs::choosePorts({"", 0, 3});
                }),
                HasSubstr("has no GID 3, only GID 9 (::ffff:198.18.0.1, RoCE v2)"));
    EXPECT_THAT(errorOf<gloo::InvalidOperationException>([] {
                  gloo::transport::ibverbs::CreateDevice({"mlx5_0", 1, 0});
                }),
                AllOf(HasSubstr("port 1 of mlx5_0"), HasSubstr("has rxe0:1")));
    // An address of this namespace comes first, and the side channel's before that.
    tcp::Placement side;
    side.local = {ibverbs::choosePorts({"", 0, 7})[0].gids[0].address()};
    EXPECT_EQ(ibverbs::choosePorts({}, side)[0].gids[0].index, 7);
    side.offered = {{AF_INET, {198, 18, 0, 1}}};
    EXPECT_EQ(ibverbs::choosePorts({}, side)[0].gids[0].index, 9);
    for (const int best : {9, 7}) {
      EXPECT_EQ(ibverbs::choosePorts({})[0].gids[0].index, best);
      shim_->gids.pop_back();
    }
    EXPECT_EQ(ibverbs::choosePorts({})[0].gids[0].index, 1);
  });
}

TEST_F(Ibverbs, TheRanksOfAHostShareOutItsNics) {
  const auto prepare = [](int rank) {
    ::unsetenv("REGLOO_CARDS");
    ::setenv("LOCAL_RANK", std::to_string(rank).c_str(), 1);
    ::setenv("LOCAL_WORLD_SIZE", "2", 1);
  };
  run(2, prepare, [&](const Context& context) {
    expectLargeBroadcastWorks(context);
    EXPECT_GT(VerbsShim::bytesOn(context->rank == 0 ? "rxe0" : "rxe1"), 0);
    EXPECT_EQ(VerbsShim::bytesOn(context->rank == 0 ? "rxe1" : "rxe0"), 0);
  });
}

TEST_F(Ibverbs, TakesListsOfNicsAsNcclDoes) {
  const auto prepare = [](int rank) {
    ::setenv("REGLOO_CARDS", rank == 0 ? "^rxe0" : "=rxe1:1", 1);
  };
  run(2, prepare, [&](const Context& context) {
    expectLargeBroadcastWorks(context);
    EXPECT_GT(VerbsShim::bytesOn("rxe1"), 0);
    EXPECT_EQ(VerbsShim::bytesOn("rxe0"), 0);
  });
}

TEST_F(Ibverbs, ARankWithTwoNicsSplitsItsReadsEvenly) {
  run(
      2, [](int) { ::unsetenv("REGLOO_CARDS"); },
      [&](const Context& context) {
        const auto expectEven = [&](size_t least) {
          const auto first = static_cast<double>(VerbsShim::bytesOn("rxe0"));
          EXPECT_TRUE(context->rank == 0 || first >= static_cast<double>(least) / 2);
          EXPECT_NEAR(first, static_cast<double>(VerbsShim::bytesOn("rxe1")), 150'000);
        };
        expectLargeBroadcastWorks(context);
        EXPECT_EQ(shim_->counts.movedBytes, context->rank == 1 ? kLargeCount * 4 : 0);
        expectEven(kMebibyte);
        Words words(kLargeCount, 1);
        context->allreduce(words.data(), words.size());
        EXPECT_TRUE(words == Words(words.size(), 2));
        expectEven(kMebibyte * 3 / 2);
        expectPutAndGetWork(context, 1000);
      });
}

TEST_F(Ibverbs, KeepsTryingWhileTheNetworkResolvesNoAddress) {
  run(
      2, [&](int rank) { shim_->resolutionTimeouts = rank == 0 ? 10 : 0; },
      [&](const Context& context) {
        expectSumWorks(context);
        EXPECT_EQ(shim_->resolutionTimeouts.exchange(2), 0);
        expectPutAndGetWork(context, 1000);
      });
}

TEST_F(Ibverbs, NicsWithUnequalMtusUseTheSmaller) {
  run(
      2, [](int rank) { ::setenv("REGLOO_CARDS", rank == 0 ? "rxe0" : "rxe1:1", 1); },
      [&](const Context& context) {
        expectSumWorks(context);
        EXPECT_EQ(shim_->counts.pathMtu, 1024);
      });
}

TEST_F(Ibverbs, RelaxesOrderingAndTakesAServiceLevel) {
  run(
      2, [](int) { ::setenv("REGLOO_SERVICE_LEVEL", "3", 1); },
      [&](const Context& context) {
        expectLargeBroadcastWorks(context);
        EXPECT_EQ(shim_->counts.serviceLevel, 3);
        EXPECT_GT(shim_->counts.relaxedRegistrations, 1);
      });
}

TEST_F(Ibverbs, AFailedCompletionNamesThePeerTheStatusAndTheCause) {
  const std::map<ibv_wc_status, std::string> texts{
      {IBV_WC_LOC_ACCESS_ERR, "LOC_ACCESS_ERR \\(8.*no longer registered"},
      {IBV_WC_REM_INV_REQ_ERR, "REM_INV_REQ_ERR \\(9.*MTU"},
      {IBV_WC_RETRY_EXC_ERR, "RETRY_EXC_ERR \\(12.*does not answer"}};
  start(2, [&](int rank) {
    for (const auto& [status, text] : texts) {
      const Context context = connect(rank, 2, "ibverbs");
      shim_->reportsLastReceive = rank == 0;
      shim_->nextStatus = rank == 0 ? status : IBV_WC_SUCCESS;
      const auto useIt = [&] {
        eventually("a barrier fails", [&] { return context->barrier(), false; });
      };
      EXPECT_THAT(errorOf<gloo::IoException>(useIt),
                  testing::ContainsRegex("rank " + std::to_string(1 - rank) + ".*" + text));
    }
  });
}

TEST_F(Ibverbs, AWaitingRankSleeps) {
  run(2, [&](const Context& context) {
    gloo::Work work;
    if (context->rank == 0) {
      work = context->barrierAsync();
      // Once it sleeps, the NIC is polled only by the engine's rare sweeps.
      eventually("the NIC is left alone", [&] {
        const size_t before = shim_->counts.polls;
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        return shim_->counts.polls == before;
      });
      context->send(&context->rank, 1, 1);
      work.wait();
    } else {
      int word = 0;
      context->recv(&word, 1, 0);
      context->barrier();
    }
  });
}

TEST_F(Ibverbs, IsChosenUnaskedBetweenTheRanksThatHaveIt) {
  const auto notices = noticesOf([&] {
    start(3, [&](int rank) {
      shim_->hidesNics = rank == 1;
      const Context context = connect(rank, 3, "auto");
      expectSumWorks(context);
      for (const int other : {(rank + 1) % 3, (rank + 2) % 3}) {
        EXPECT_EQ(context->linkTo(other), rank == 1 || other == 1 ? "tcp" : "ibverbs");
      }
      context->barrier();
    });
  });
  EXPECT_THAT(notices,
              ElementsAre(AllOf(HasSubstr("Using TCP in the place of ibverbs"),
                                HasSubstr("--device /dev/infiniband")),
                          AllOf(HasSubstr("rank 1"), HasSubstr("REGLOO_TRANSPORT=ibverbs"))));
}

TEST_F(Ibverbs, AFabricThatLosesPacketsIsFoundByItsProbe) {
  const auto notices = noticesOf([&] {
    start(2, [&](int rank) {
      shim_->losesPackets = true;
      EXPECT_THAT(errorOf<gloo::IoException>([&] { connect(rank, 2, "ibverbs"); }),
                  AllOf(HasSubstr("no packet gets through rxe0:1 with GID 1"), HasSubstr("4791")));
      const Context context = connect(rank, 2, "auto");
      EXPECT_EQ(context->linkTo(1 - rank), "tcp");
      expectSumWorks(context);
    });
  });
  EXPECT_THAT(notices,
              ElementsAre(AllOf(HasSubstr("Using tcp"), HasSubstr("no packet gets through"))));
}

}  // namespace
}  // namespace regloo::test
