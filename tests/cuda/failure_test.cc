// Bad arguments, CUDA errors, and ranks that die or give up.

#include "engine/exec/call_shape.h"
#include "tests/cuda/gpus.h"
#include "tests/engine/victims.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;

using GpuFailure = GpuTest;

TEST_P(GpuFailure, OfAnArgumentIsExplainedAndHarmsNothing) {
  run(2, Wiring::Shm, [](const Context& context) {
    GpuBuffer buffer(kLargeBytes, nullptr);
    const gloo::DeviceStream stream = buffer.stream();
    auto* const data = buffer.as<uint32_t>();
    std::vector<uint32_t> host(kSmall);
    const auto expectRefusal = [&](const char* text, const std::function<void()>& call) {
      EXPECT_THAT(errorOf<gloo::EnforceNotMet>(call),
                  AllOf(HasSubstr(text), HasSubstr(gloo::MakeString("on rank ", context->rank))));
    };
    const int other = 1 - context->rank;
    expectRefusal("is a host pointer",
                  [&] { context->allreduce(host.data(), kSmall, {}, stream); });
    expectRefusal("the output at", [&] { context->allreduce(data, host.data(), 1, {}, stream); });
    expectRefusal("is a host pointer", [&] { context->send(host.data(), 1, other, 0, stream); });
    expectRefusal("is a host pointer", [&] { context->recv(host.data(), 1, other, 0, stream); });
    expectRefusal("has no CUDA stream", [&] { context->allreduce(data, kSmall); });
    expectRefusal("has no CUDA stream",
                  [&] { context->allreduceAsync(host.data(), data, kSmall); });
    expectRefusal("has no CUDA stream", [&] { context->send(data, 1, other); });
    expectRefusal("has no CUDA stream", [&] { context->recvAsync(data, 1, other); });
    expectRefusal("has no CUDA stream",
                  [&] { context->createUnboundBuffer(data, 4)->send(other, 0); });
    expectRefusal("has no CUDA stream",
                  [&] { context->getPair(other)->createRecvBuffer(0, data, 4); });
    expectRefusal("allocation ends", [&] { context->allreduce(data, 2 * kLarge, {}, stream); });
    expectRefusal("not aligned", [&] {
      context->allreduce(reinterpret_cast<float*>(buffer.data() + 2), 1, {}, stream);
    });
    expectRefusal("custom function", [&] {
      context->allreduce(
          data, 1, [](void*, const void*, const void*, size_t) {}, stream);
    });
    EXPECT_THAT(errorOf<gloo::EnforceNotMet>([&] {
                  gloo::reduceOnStream(gloo::DataType::UInt32, gloo::Op::Sum, data, data,
                                       host.data(), 1, nullptr);
                }),
                HasSubstr("is a host pointer"));
    expectRightSum(*context, buffer, kLarge);
  });
}

TEST_P(GpuFailure, OfARankToPassAStreamIsExplained) {
  run(3, Wiring::Shm, [](const Context& context) {
    std::vector<uint32_t> host(kLarge);
    const GpuBuffer buffer(host, nullptr);
    void* const data = context->rank == 0 ? static_cast<void*>(buffer.data()) : host.data();
    gloo::Call call{.collective = gloo::CollectiveKind::Allreduce,
                    .input = data,
                    .output = data,
                    .count = kLarge,
                    .algorithm = gloo::AlgorithmKind::Ring,
                    .stream = context->rank == 0 ? buffer.stream() : gloo::DeviceStream()};
    call.setElementType<uint32_t>();
    EXPECT_THAT(errorOf<gloo::IoException>([&] { context->run(call); }),
                HasSubstr("Pass a stream on all ranks"));
  });
}

TEST_P(GpuFailure, OfAKernelIsReportedOnEveryRank) {
  for (const bool duringTheCall : {false, true}) {
    run(2, Wiring::Shm, [=](const Context& context) {
      TestStream stream;
      GpuBuffer buffer(kLargeBytes, stream.get());
      expectRightSum(*context, buffer, kSmall);
      const std::string error = errorOf<gloo::IoException>([&] {
        stream.hold();
        if (context->rank == 1) {
          const std::array<FoldSource, 2> nowhere{};
          const cuda::Gpu& gpu = cuda::Gpu::withOrdinal(0);
          const cuda::Gpu::Scope scope(gpu);
          gpu.queue(cuda::combineJob({gloo::DataType::UInt32}, {nullptr}, nowhere, 1),
                    stream.get());
        }
        if (context->rank == 1 && !duringTheCall) {
          stream.release();
          EXPECT_THROW(stream.synchronize(), cuda::Error);
        }
        const gloo::Work work =
            context->allreduceAsync(buffer.as<uint32_t>(), kLarge, {}, stream.get());
        stream.release();
        work.wait();
      });
      stream.release();
      EXPECT_THAT(error, AllOf(HasSubstr("rank 1"), HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS")));
    });
  }
}

TEST_P(GpuFailure, OfAPeerLeavesTheStreamFree) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    runWithVictims(3, {1}, wiring, onGpu([](const Context& context) {
                     const TestStream stream;
                     GpuBuffer buffer(kLargeBytes, stream.get());
                     expectRightSum(*context, buffer, kLarge);
                     context->barrier();
                     const auto start = [&] {
                       return context->allreduceAsync(buffer.as<uint32_t>(), kLarge, {},
                                                      stream.get());
                     };
                     if (context->rank == 1) {
                       start();
                       ::raise(SIGKILL);
                     }
                     EXPECT_THAT(errorOf<gloo::IoException>([&] {
                                   start().wait();
                                   start().wait();
                                 }),
                                 blamesTheDeathOf(1));
                     // Nothing writes the buffer any more, and the survivors can use the GPU
                     // together.
                     expectRightSum(*context->shrink(), buffer, kLarge);
                   }));
  }
}

TEST_P(GpuFailure, OfALenderFailsTheRankThatReadsItsLoan) {
  const SharedCounter overwritten;
  run(2, Wiring::Shm, [&](const Context& context) {
    TestStream stream;
    GpuBuffer buffer(*context, kLargeBytes, stream.get());
    expectRightSum(*context, buffer, kLarge);
    if (context->rank == 0) {
      const gloo::Work send = context->sendAsync(buffer.as<uint32_t>(), kLarge, 1, 0, stream.get());
      context->barrier();
      context->closeConnections();
      EXPECT_THROW(send.wait(), gloo::IoException);
      buffer.write(terms(5, kLarge));
      stream.synchronize();
      overwritten.add();
      overwritten.await(2);
    } else {
      stream.hold();
      const gloo::Work receive =
          context->recvAsync(buffer.as<uint32_t>(), kLarge, 0, 0, stream.get());
      context->barrier();
      overwritten.await(1);
      stream.release();
      EXPECT_THAT(errorOf<gloo::IoException>([&] { receive.wait(); }), HasSubstr("rank 0"));
      overwritten.add();
    }
  });
}

TEST_P(GpuFailure, OfAStuckStreamIsATimeoutThatNamesItsRank) {
  run(2, Wiring::Shm, [](const Context& context) {
    TestStream stream;
    const GpuBuffer buffer(kLargeBytes, stream.get());
    context->barrier();
    context->setTimeout(1s);
    if (context->rank == 1) {
      stream.hold();
    }
    EXPECT_THAT(errorOf<gloo::IoException>(
                    [&] { context->allreduce(buffer.as<float>(), kLarge, {}, stream.get()); }),
                testing::ContainsRegex("Timed out.* On rank 1 .* earlier work on its CUDA stream"));
    stream.release();
  });
}

REGLOO_ON_HARDWARE(GpuFailure, Hardware::Simulated, Hardware::Gpu);

TEST(OnAGpu, AForcedAlgorithmWithTooManySourcesIsRefusedOnEveryRank) {
  const Topology topology(std::vector(65, 0), true, false);
  gloo::Call call{.collective = gloo::CollectiveKind::Reduce,
                  .count = kLarge,
                  .algorithm = gloo::AlgorithmKind::Direct,
                  .stream = nullptr};
  call.setElementType<float>();
  for (const int rank : {0, 64}) {
    EXPECT_THAT(errorOf<gloo::EnforceNotMet>([&] { CallShape(call, rank, topology, {}); }),
                HasSubstr("a GPU takes at most 64"));
  }
}

TEST(WithoutAGpu, HostMemoryIsServedAndAStreamIsRefused) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    ::setenv("CUDA_VISIBLE_DEVICES", "", /*replace=*/1);
    int value = 1;
    EXPECT_THAT(errorOf<gloo::InvalidOperationException>(
                    [&] { context->allreduce(&value, 1, {}, gloo::DeviceStream(nullptr)); }),
                testing::ContainsRegex("on rank .*(NVIDIA's driver|CUDA_VISIBLE_DEVICES)"));
    context->allreduce(&value, 1);
    EXPECT_EQ(value, 2);
  });
}

}  // namespace
}  // namespace regloo::test
