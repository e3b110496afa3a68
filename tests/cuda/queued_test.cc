// Calls that return once they are queued, and CUDA graphs.

#include <gmock/gmock.h>

#include <cmath>
#include <csignal>

#include "tests/cuda/gpus.h"
#include "tests/engine/victims.h"
#include "tests/support/shared_counter.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::queued;
using testing::HasSubstr;
using GpuQueued = GpuTest;

bool isAllNaN(const GpuBuffer& buffer) {
  return std::ranges::all_of(buffer.read<float>(), [](float value) { return std::isnan(value); });
}

TEST_P(GpuQueued, CallsReturnBeforeAPeerHasComeAndKeepTheStreamsOrder) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    for (const size_t count : {kSmall, kLarge}) {
      const SharedCounter returned;
      run(2, wiring, [&](const Context& context) {
        const TestStream stream;
        const GpuBuffer buffer(terms(context->rank, count), stream.get());
        returned.await(context->rank);
        for (int round = 0; round < 3; round++) {
          context->allreduce(buffer.as<uint32_t>(), count, {}, queued(stream.get()));
        }
        returned.add();
        std::vector<uint32_t> expected = totals(2, count);
        std::ranges::for_each(expected, [](uint32_t& value) { value *= 4; });
        EXPECT_TRUE(buffer.read<uint32_t>() == expected);
      });
    }
  }
}

TEST_P(GpuQueued, MessagesMayBeShorterAndFromAnyRank) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    run(2, wiring, [](const Context& context) {
      const TestStream stream;
      const GpuBuffer buffer(terms(context->rank, kLarge), stream.get());
      auto* const data = buffer.as<uint32_t>();
      const gloo::Work work =
          context->rank == 0
              ? context->sendAsync(data, kMedium, 1, 0, queued(stream.get()))
              : context->recvAsync(data, kLarge, gloo::kAnySource, 0, queued(stream.get()));
      std::vector<uint32_t> expected = terms(context->rank, kLarge);
      std::ranges::copy(terms(0, kMedium), expected.begin());
      EXPECT_TRUE(buffer.read<uint32_t>() == expected);
      work.wait();
      EXPECT_EQ(work.receivedBytes(), kMedium * sizeof(uint32_t));
    });
  }
}

TEST_P(GpuQueued, ACallGetsOnWhileAFreeWaitsForIt) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    const SharedCounter freeing;
    run(2, wiring, [&](const Context& context) {
      const TestStream stream;
      const TestStream idle;
      const GpuBuffer buffer(terms(context->rank, kLarge), stream.get());
      {
        const GpuBuffer freed(kLargeBytes, idle.get());
        freeing.await(context->rank);
        context->allreduce(buffer.as<uint32_t>(), kLarge, {}, queued(stream.get()));
        freeing.add();
      }
      EXPECT_TRUE(buffer.read<uint32_t>() == totals(2, kLarge));
    });
  }
}

// As in a pipeline, whose stages post their receives early.
TEST_P(GpuQueued, ACallThatIsNotQueuedLetsAFreeThrough) {
  run(2, Wiring::Shm, [](const Context& context) {
    const GpuBuffer buffer(terms(context->rank, kLarge), nullptr);
    const auto start = [&] {
      return context->allreduceAsync(buffer.as<uint32_t>(), kLarge, {}, buffer.stream());
    };
    char freed = 0;
    if (context->rank == 0) {
      const gloo::Work work = start();
      { const GpuBuffer other(kLargeBytes, nullptr); }
      context->send(&freed, 1, 1);
      work.wait();
    } else {
      context->recv(&freed, 1, 0);
      start().wait();
    }
    EXPECT_TRUE(buffer.read<uint32_t>() == totals(2, kLarge));
  });
}

TEST_P(GpuQueued, TheEndOfAnotherContextWaitsForNoStream) {
  for (const size_t count : {kShared, kLarge}) {
    run(2, Wiring::Shm, [&](const Context& world) {
      const TestStream receiving;
      const TestStream sending;
      GpuBuffer buffer(kLargeBytes, sending.get());
      const GpuBuffer out(terms(world->rank, kSmall), sending.get());
      const GpuBuffer in(kSmall * sizeof(uint32_t), receiving.get());
      Context part = world->split(0, 0);
      expectRightSum(*part, buffer, count);
      const int other = 1 - world->rank;
      world->recv(in.as<uint32_t>(), kSmall, other, 0, queued(receiving.get()));
      part.reset();
      eventually("the pools are unmapped", [] { return driverCalls().mappedBytes == 0; });
      world->send(out.as<uint32_t>(), kSmall, other, 0, queued(sending.get()));
      EXPECT_TRUE(in.read<uint32_t>() == terms(other, kSmall));
    });
  }
}

/// Queues a call that rank 1 never makes, and expects NaNs and then the cause.
void expectFailure(gloo::Context& context, const std::function<void()>& trouble,
                   const testing::Matcher<std::string>& cause) {
  const TestStream stream;
  const GpuBuffer small(std::vector<float>(kSmall), stream.get());
  const GpuBuffer large(std::vector<float>(kLarge), stream.get());
  const GpuBuffer mirrored(std::vector<float>(kSmall), stream.get());
  if (context.rank != 1) {
    context.allreduce(large.as<float>(), kLarge, {}, queued(stream.get()));
    context.recv(small.as<float>(), kSmall, 1, 0, queued(stream.get()));
    context.allreduce(mirrored.as<float>(), kSmall, {}, queued(stream.get()));
  }
  trouble();
  if (context.rank != 1) {
    EXPECT_TRUE(isAllNaN(large));
    EXPECT_TRUE(isAllNaN(small));
    EXPECT_TRUE(isAllNaN(mirrored));
    EXPECT_THAT(errorOf<gloo::IoException>([&] { context.barrier(); }), cause);
  }
}

TEST_P(GpuQueued, AKilledPeerReleasesTheStream) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    const SharedCounter arrived;
    runWithVictims(3, {1}, wiring, onGpu([&](const Context& context) {
                     const auto die = [&] {
                       arrived.add();
                       if (context->rank == 1) {
                         arrived.await(3);
                         ::raise(SIGKILL);
                       }
                     };
                     expectFailure(*context, die, blamesTheDeathOf(1));
                   }));
  }
}

TEST_P(GpuQueued, AnAbortReleasesTheStream) {
  const SharedCounter arrived;
  run(2, Wiring::Shm, [&](const Context& context) {
    const auto giveUp = [&] {
      arrived.add();
      if (context->rank == 1) {
        arrived.await(2);
        context->abort("no more data");
      }
    };
    expectFailure(*context, giveUp, HasSubstr("no more data"));
  });
}

TEST_P(GpuQueued, ATimeoutReleasesTheStream) {
  const SharedCounter failed;
  run(2, Wiring::Shm, [&](const Context& context) {
    context->setTimeout(1s);
    expectFailure(
        *context, [&] { failed.await(context->rank); }, HasSubstr("Timed out"));
    failed.add();
  });
}

TEST_P(GpuQueued, AMessageThatFailsIsReportedByTheNextCall) {
  const SharedCounter posted;
  run(3, Wiring::Shm, [&](const Context& context) {
    if (context->rank == 0) {
      const TestStream stream;
      const GpuBuffer buffer(std::vector<float>(kSmall), stream.get());
      context->recv(buffer.as<float>(), kSmall, 1, 0, queued(stream.get()));
      posted.add();
      EXPECT_TRUE(isAllNaN(buffer));
      const char byte = 0;
      EXPECT_THAT(errorOf<gloo::IoException>([&] { context->send(&byte, 1, 2); }),
                  HasSubstr("rank 1"));
      posted.add();
    }
    posted.await(context->rank);
  });
}

void replayWithChangingData(const Context& context, bool real) {
  const size_t count = real ? kMedium : 150001;
  const TestStream stream;
  GpuBuffer small(kSmall * sizeof(uint32_t), stream.get());
  GpuBuffer large(count * sizeof(uint32_t), stream.get());
  const GpuBuffer echo(kSmall * sizeof(uint32_t), stream.get());
  const TestGraph graph(stream, [&] {
    context->allreduce(small.as<uint32_t>(), kSmall, {}, stream.get());
    context->allreduceAsync(large.as<uint32_t>(), count, {}, stream.get()).wait();
    // Rank 1 has no buffers here, and must take part all the same.
    context->gatherv(small.as<uint32_t>(), context->rank == 0 ? kSmall : 0, echo.as<uint32_t>(),
                     {kSmall, 0}, 0, stream.get());
    if (context->rank == 0) {
      context->send(echo.as<uint32_t>(), kSmall, 1, 0, stream.get());
    } else {
      context->recv(echo.as<uint32_t>(), kSmall, 0, 0, stream.get());
    }
  });
  constexpr uint32_t kPatterns = 3;
  std::vector<std::vector<uint32_t>> inputs;
  std::vector<std::vector<uint32_t>> sums;
  for (uint32_t salt = 0; salt < kPatterns; salt++) {
    inputs.push_back(terms(context->rank, count, salt));
    sums.push_back(totals(2, count, salt));
  }
  for (uint32_t replay = 0; replay < (real ? 1000 : 30); replay++) {
    small.write(terms(context->rank, kSmall, replay));
    large.write(inputs[replay % kPatterns]);
    if (context->rank == 0) {
      graph.replay();
    }
    context->barrier();
    if (context->rank == 1) {
      graph.replay();
    }
    ASSERT_TRUE(echo.read<uint32_t>() == totals(2, kSmall, replay)) << replay;
    ASSERT_TRUE(large.read<uint32_t>() == sums[replay % kPatterns]) << replay;
  }
}

TEST_P(GpuQueued, AGraphIsReplayedWithChangingDataBesideOtherCalls) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    run(2, wiring, [&](const Context& context) { replayWithChangingData(context, real()); });
  }
}

TEST_P(GpuQueued, AGraphIsReplayedOnSeveralHosts) {
  runOnHosts({0, 1}, [&](const Context& context) { replayWithChangingData(context, real()); });
}

TEST_P(GpuQueued, CallsFinishBeforeTheirContextIsDestroyed) {
  const SharedCounter destroying;
  run(2, Wiring::Shm, [&](const Context& context) {
    const TestStream stream;
    const GpuBuffer buffer(terms(context->rank, kLarge), stream.get());
    Context part = context->split(0, 0);
    destroying.await(context->rank);
    part->allreduce(buffer.as<uint32_t>(), kLarge, {}, queued(stream.get()));
    destroying.add();
    part.reset();
    EXPECT_TRUE(buffer.read<uint32_t>() == totals(2, kLarge));
  });
}

TEST_P(GpuQueued, AGraphThatOutlivesItsContextGivesNaN) {
  run(2, Wiring::Shm, [](const Context& context) {
    const TestStream stream;
    const GpuBuffer buffer(std::vector<float>(kLarge, 1), stream.get());
    Context part = context->split(0, 0);
    const TestGraph graph(stream,
                          [&] { part->allreduce(buffer.as<float>(), kLarge, {}, stream.get()); });
    graph.replay();
    EXPECT_TRUE(buffer.read<float>() == std::vector<float>(kLarge, 2));
    part.reset();
    graph.replay();
    EXPECT_TRUE(isAllNaN(buffer));
  });
}

REGLOO_ON_HARDWARE(GpuQueued, Hardware::Simulated, Hardware::Gpu);

using GpuStreams = GpuTest;

void expectRightSumsOn(gloo::Context& context, CUstream stream) {
  GpuBuffer buffer(kLargeBytes, stream);
  for (const bool queues : {false, true}) {
    buffer.queues = queues;
    expectRightSum(context, buffer, kSmall);
    expectRightSum(context, buffer, kLarge);
  }
}

TEST_P(GpuStreams, MayBeAThreadsDefaultOne) {
  run(2, Wiring::Shm, [](const Context& context) {
    CUstream stream = gloo::DeviceStream(nullptr, /*perThread=*/true).get();
    EXPECT_EQ(stream, CU_STREAM_PER_THREAD);
    expectRightSumsOn(*context, stream);
  });
}

TEST_P(GpuStreams, MayBelongToAGreenContext) {
  if (CUDA_VERSION < 12050) {
    GTEST_SKIP() << "this needs CUDA 12.5";
  }
  run(2, Wiring::Shm,
      [](const Context& context) { expectRightSumsOn(*context, makeGreenStream()); });
}

REGLOO_ON_HARDWARE(GpuStreams, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
