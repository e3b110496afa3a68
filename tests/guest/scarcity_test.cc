// The library in a process that is short of threads or memory.

#include <gmock/gmock.h>
#include <pthread.h>

#include <csignal>

#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "tests/guest/scene.h"
#include "tests/support/allocations.h"
#include "tests/support/sanitizer.h"
#include "tests/support/shared_counter.h"

namespace regloo::test {
namespace {

/// Sets the stack size of new threads. None can be started with too much.
void setStackBytes(size_t bytes) {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, bytes);
  ASSERT_EQ(::pthread_setattr_default_np(&attributes), 0);
  ::pthread_attr_destroy(&attributes);
}

TEST(Threads, OneThatCannotStartIsAnErrorThatHarmsNothing) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizers do not survive a failure of pthread_create");
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    const auto descriptors = openDescriptors();
    setStackBytes(size_t{1} << 60);
    EXPECT_EQ(countOf("ulimit -u", errorOf<gloo::IoException>([] { makeDevice(Wiring::Shm); })), 1);
    EXPECT_LE(openDescriptors(), descriptors);

    std::array<int, 2> values{0, 7};
    const gloo::Work work = context->recvAsync(values.data(), 1, 1 - context->rank);
    std::atomic<int> callbacks = 0;
    const auto attach = [&] { work.then([&](const std::exception_ptr&) { callbacks++; }); };
    EXPECT_EQ(countOf("ulimit -u", errorOf<gloo::IoException>(attach)), 1);

    setStackBytes(size_t{1} << 20);
    attach();
    context->barrier();
    context->send(&values[1], 1, 1 - context->rank);
    eventually("the callback runs", [&] { return callbacks == 1; });
    EXPECT_EQ(values[0], 7);
  });
}

using Memory = WiringTest;

// Each trial lets the helper thread get further, until it needs no more than it was granted.
TEST_P(Memory, RunningOutOnTheHelperThreadFailsTheCallAndNothingElse) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer replaces operator new, so nothing can be refused");
  constexpr size_t kCount = 200000;
  for (const size_t refused : {size_t{1}, SIZE_MAX}) {
    for (size_t granted = 0;; granted += 1 + granted / 4) {
      SCOPED_TRACE(testing::Message() << granted << " granted, " << refused << " refused");
      const SharedCounter started;
      const SharedCounter refusals;
      runProcesses(2, GetParam(), [&](const Context& context) {
        ::close(STDERR_FILENO);
        std::vector<uint32_t> data = termsOf(context->rank, kCount);
        std::atomic<bool> calledBack = false;
        if (context->rank == 1) {
          started.await(1);
        }
        const gloo::Work work = context->start(sumOf(data, gloo::AlgorithmKind::Ring));
        work.then([&](const std::exception_ptr&) { calledBack = true; });
        if (context->rank == 0) {
          refuseAllocationsElsewhere(granted, refused);
          started.add();
        }
        eventually("the call ends", [&] { return calledBack.load(); });
        refusals.add(refusedAllocationCount());
        try {
          work.wait();
          EXPECT_TRUE(data == totalsOf(2, kCount));
        } catch (const std::exception& error) {
          EXPECT_EQ(countOf("Timed out", error.what()), 0) << error.what();
          EXPECT_ANY_THROW(context->barrier());
        }
      });
      if (refusals.value() == 0 || HasFailure()) {
        EXPECT_GT(granted, 0);
        break;
      }
    }
  }
}

// Uses every kind of object, and lets each be destroyed with work in flight.
void liveAWholeLife(const std::string& directory, int rank, Wiring wiring) {
  const int other = 1 - rank;
  std::array<std::array<char, 100>, 4> messages{};
  std::array<int, 2> sums{1, 1};
  auto world = std::make_shared<gloo::rendezvous::Context>(rank, 2);
  world->setTimeout(std::chrono::seconds(1));
  world->setRunId("id");
  gloo::rendezvous::FileStore store(directory);
  auto device = makeDevice(wiring);
  world->connectFullMesh(store, device);
  for (int round = 0; round < 3; round++) {
    const int before = sums[0];
    world->allreduce(sums.data(), 1);
    if (sums[0] != 2 * before) {
      std::abort();
    }
  }
  const Context part = world->split(0, 0);
  part->allreduceAsync(&sums[1], 1).then([](const std::exception_ptr&) {});
  const auto unbound = world->createUnboundBuffer(messages[0].data(), messages[0].size());
  unbound->send(other, 1);
  unbound->recv(other, 2);
  const auto& pair = world->getPair(other);
  const auto received = pair->createRecvBuffer(3, messages[1].data(), messages[1].size());
  const auto sent = pair->createSendBuffer(3, messages[2].data(), messages[2].size());
  sent->send();
  received->waitRecv();
  part->recvAsync(messages[3].data(), messages[3].size(), other);
  world->shrink()->barrier();
}

// A rank that is short of memory may throw, but must neither crash nor hang nor miscount.
TEST_P(Memory, EachAllocationInTheLifeOfAJobMayFail) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer replaces operator new, so nothing can be refused");
  for (const size_t refused : {size_t{1}, SIZE_MAX}) {
    for (const int victim : {0, 1}) {
      bool reached = true;
      size_t granted = 0;
      for (; reached && !HasFailure(); granted++) {
        const TempDirectory directory;
        const std::string path = directory.path();
        const SharedCounter refusals;
        Processes ranks(2, [&](int rank) {
          ::close(STDERR_FILENO);
          ::alarm(kPatience.count());
          refuseAllocations(granted, rank == victim ? refused : 0);
          try {
            liveAWholeLife(path, rank, GetParam());
          } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
          }
          refusals.add(refusedAllocationCount());
          ::_exit(0);
        });
        EXPECT_EQ(ranks.wait(victim), 0) << granted << " granted, " << refused << " refused";
        reached = refusals.value() > 0;
        ranks.signal(1 - victim, SIGKILL);  // In start-up it would wait for a replacement.
        EXPECT_THAT(ranks.wait(1 - victim), testing::AnyOf(0, 128 + SIGKILL));
      }
      EXPECT_GT(granted, 100);
    }
  }
}

TEST(LargeAllocation, ABufferThatCannotBeCopiedWhenItIsDestroyedFailsOnlyItsContext) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer replaces operator new, so nothing can be refused");
  runProcesses(2, Wiring::Shm, [](const Context& world) {
    const Context part = world->split(0, 0);
    if (world->rank == 0) {
      std::vector<char> data(size_t{8} << 20);
      auto buffer = part->createUnboundBuffer(data.data(), data.size());
      buffer->send(1, 7);
      refuseAllocationsOver(size_t{1} << 20);
      buffer.reset();
    }
    EXPECT_EQ(
        countOf("no memory to keep a copy", errorOf<gloo::IoException>([&] { part->barrier(); })),
        1);
    expectSumWorks(world, 100);
  });
}

REGLOO_ON_WIRINGS(Memory, Wiring::Shm, Wiring::Tcp);

}  // namespace
}  // namespace regloo::test
