// Large messages that the receiver's NIC reads, on every fabric.

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "gloo/short_names.h"
#include "os/shared_heap.h"
#include "tests/support/eventually.h"
#include "tests/support/flow.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using gloo::transport::Pinnable;
using Reads = WiringTest;

constexpr size_t kCount = 700'001;

TEST_P(Reads, ServeAnyMixOfMemoryInPlace) {
  runProcesses(3, GetParam(), [](const Context& context) {
    const auto own = context->allocate<int>(kCount);
    std::vector<int> ordinary(kCount);
    int* const data = context->rank == 1 ? ordinary.data() : own.data();
    using enum gloo::AlgorithmKind;
    for (const gloo::AlgorithmKind algorithm : {Ring, TwoShot, RecursiveDoubling}) {
      std::iota(data, data + kCount, context->rank);
      gloo::Call call{.collective = gloo::CollectiveKind::Allreduce,
                      .input = data,
                      .output = data,
                      .count = kCount,
                      .algorithm = algorithm};
      call.setElementType<int>();
      context->run(call);
      for (size_t index = 0; index < kCount; index++) {
        ASSERT_EQ(data[index], 3 * index + 3) << toString(algorithm);
      }
    }
  });
}

TEST_P(Reads, OfASenderThatHasFailedNeverSeeWhatItWroteLater) {
  runProcesses(2, GetParam(), [](const Context& context) {
    const Context doomed = context->split(0, 0);
    const auto data = context->allocate<int>(kCount);
    if (context->rank == 0) {
      std::ranges::fill(data, 1);
      doomed->barrier();
      const gloo::Work send = doomed->sendAsync(data.data(), kCount, 1);
      doomed->closeConnections();
      EXPECT_THROW(send.wait(), gloo::IoException);
      EXPECT_FALSE(heap::Span(data.data(), kCount)) << "a NIC can still reach it";
      std::ranges::fill(data, 2);
      context->barrier();
    } else {
      doomed->barrier();
      context->barrier();
      EXPECT_THROW(doomed->recv(data.data(), kCount, 0), gloo::IoException);
      EXPECT_EQ(std::ranges::count(data, 2), 0);
    }
    context->barrier();
  });
}

TEST_P(Reads, SurviveTheFailureOfACallOnThePageBeside) {
  runProcesses(2, GetParam(), [](const Context& context) {
    const Context doomed = context->split(0, 0);
    const auto data = context->allocate<int>(2 * kCount);
    std::ranges::fill(data, context->rank + 1);
    doomed->barrier();
    if (context->rank == 0) {
      const gloo::Work send = doomed->sendAsync(data.data(), kCount, 1);
      const gloo::Work receive = context->recvAsync(data.data() + kCount, kCount, 1);
      context->barrier();
      doomed->abort();
      receive.wait();
      EXPECT_EQ(std::count(data.data() + kCount, data.data() + 2 * kCount, 2), kCount);
    } else {
      const gloo::Work send = context->sendAsync(data.data(), kCount, 0);
      context->barrier();
      send.wait();
    }
  });
}

TEST_P(Reads, FindTheNewPagesOfMemoryThatWasFreedAndAllocatedAgain) {
  runProcesses(2, GetParam(), [](const Context& context) {
    for (int round = 1; round <= 5; round++) {
      const auto data = context->allocate<int>(kCount);
      std::ranges::fill(data, round);
      context->allreduce(data.data(), kCount);
      ASSERT_EQ(std::ranges::count(data, 2 * round), kCount);
    }
  });
}

TEST_P(Reads, ThatBringOtherBytesThanWereLentAreReplacedByCopies) {
  runProcesses(2, GetParam(), [](const Context& context) {
    const auto data = context->allocate<int>(kCount);
    context->barrier();
    if (context->rank == 0) {
      const gloo::Work send = context->sendAsync(data.data(), kCount, 1);
      context->barrier();
      data.data()[0] = 1;  // As if the NIC had damaged it.
      context->barrier();
      send.wait();
    } else {
      context->barrier();
      context->barrier();
      ::dup2(::memfd_create("log", 0), STDERR_FILENO);
      context->recv(data.data(), kCount, 0);
      std::string log(1000, 0);
      EXPECT_GT(::pread(STDERR_FILENO, log.data(), log.size(), 0), 0);
      EXPECT_THAT(log, testing::HasSubstr("other bytes"));
      EXPECT_EQ(std::accumulate(data.begin(), data.end(), 0), 1);
    }
  });
}

// Last, since the verbs provider does not work in the child of a process that has used it.
TEST_P(Reads, TakeTheLibrarysMemoryStraightToItsDestination) {
  const auto near = makeRdmaTransport(GetParam(), RailCount::One);
  const auto far = makeRdmaTransport(GetParam(), RailCount::One);
  const Connection link(*near, *far);
  link.dialled->trust();
  link.accepted->trust();
  std::vector<char> source(300'000, 'a');
  std::vector<char> destination(source.size() + 1, 'b');
  Pinnable from{source.data(), source.size(), true, true, {}};
  Pinnable to{destination.data(), destination.size(), true, true, {}};

  const auto region = link.dialled->lend(from, &source[1], source.size() - 1);
  ASSERT_NE(region, nullptr);
  const auto move =
      link.accepted->move({false, &destination[1], region->size(), region->key(), 0, &to});
  ASSERT_NE(move, nullptr);
  eventually("it has been read", [&] {
    doze(*link.dialled);
    doze(*link.accepted);
    return move->finished();
  });
  EXPECT_EQ(std::ranges::count(destination, 'a'), source.size() - 1);
  EXPECT_EQ(destination.front() + destination.back(), 2 * 'b');
}

REGLOO_ON_WIRINGS(Reads, REGLOO_ALL_FABRICS);

}  // namespace
}  // namespace regloo::test
