// Results and their order on a stream.

#include <cmath>
#include <list>

#include "cuda/pinned.h"
#include "tests/cuda/gpus.h"
#include "tests/engine/devices.h"
#include "tests/kernels/reference.h"

namespace regloo::test {
namespace {

using gloo::DataType;

class GpuCalls : public GpuTest {
 protected:
  std::vector<int> sizes(int simulated) const {
    return real() ? std::vector{2, 3, 4, 8} : std::vector{simulated};
  }

  void tryRandomCallsOn(gloo::Context& context, bool lends, bool someQueue = true) const {
    const TestStream stream;
    // Ranks mix the kinds of memory and the forms of call.
    std::mt19937 random(context.rank);
    const auto place = [&](const std::vector<char>& contents) {
      auto buffer = random() % 3 == 0
                        ? std::make_unique<GpuBuffer>(context, contents.size(), stream.get())
                        : std::make_unique<GpuBuffer>(contents.size(), stream.get());
      buffer->write(contents);
      buffer->queues = someQueue && (context.rank + context.size) % 2 == 1;
      return buffer;
    };
    std::mt19937_64 seeds(GTEST_FLAG_GET(random_seed) + context.size);
    tryEveryAlgorithm(context, seeds, {20000, 15, place});
    // Only large messages are lent.
    tryEveryAlgorithm(context, seeds, {real() ? 3000000U : lends ? 700000U : 250000U, 1, place});
  }

  void tryRandomCalls(int size, Wiring wiring, bool someQueue = true) const {
    run(size, wiring, [&](const Context& context) {
      const bool lends = wiring == Wiring::Shm && size > 1;
      tryRandomCallsOn(*context, lends, someQueue);
      EXPECT_EQ(driverCalls().imported > 0, lends);
    });
  }
};

// Small calls are then summed in the shared heap.
TEST_P(GpuCalls, MatchTheReferenceOnOneHost) {
  for (const int size : sizes(2)) {
    tryRandomCalls(size, Wiring::Shm, /*someQueue=*/false);
  }
}

TEST_P(GpuCalls, MatchTheReferenceIfSomeAreQueued) {
  for (const int size : sizes(3)) {
    tryRandomCalls(size, Wiring::Shm);
  }
}

TEST_P(GpuCalls, MatchTheReferenceOverTcp) {
  for (const int size : sizes(3)) {
    tryRandomCalls(size, Wiring::Tcp);
  }
}

TEST_P(GpuCalls, MatchTheReferenceAlone) {
  tryRandomCalls(1, Wiring::Shm);
}

// Loans and staged messages then meet in one call, and one rank has only the smallest rings.
TEST_P(GpuCalls, MatchTheReferenceOnSeveralHosts) {
  runOnHosts({0, 1, 0, 1}, [&](const Context& context) {
    expectLinks(context, [&](int other) { return other % 2 == context->rank % 2; });
    cuda::pinned::prepare(cuda::Gpu::withOrdinal(0));
    std::list<cuda::Arena::Block> taken;
    while (context->rank == 1 && taken.emplace_back(cuda::pinned::takeIfSpare(1 << 16))) {
    }
    tryRandomCallsOn(*context, /*lends=*/true);
    EXPECT_GT(driverCalls().imported, 0);
  });
}

void checkRandomAverage(gloo::Context& context, DataType type, double epsilon, size_t count) {
  const size_t unit = sizeOf(type);
  std::vector<char> own(count * unit);
  std::vector<double> exact(count);
  for (int rank = 0; rank < context.size; rank++) {
    std::mt19937_64 random(rank);
    for (size_t index = 0; index < count; index++) {
      const uint64_t bits =
          reference::encode(type, static_cast<double>(random() >> 11) * 0x1p-52 - 1);
      exact[index] += reference::decode(type, bits) / context.size;
      if (rank == context.rank) {
        std::memcpy(&own[index * unit], &bits, unit);
      }
    }
  }
  const GpuBuffer buffer(own, nullptr);
  gloo::Call call{.collective = gloo::CollectiveKind::Allreduce,
                  .type = type,
                  .elementSize = unit,
                  .input = buffer.data(),
                  .output = buffer.data(),
                  .count = count,
                  .op = gloo::Op::Avg,
                  .stream = buffer.stream()};
  context.run(call);
  const std::vector<char> result = buffer.contents();
  for (size_t index = 0; index < count; index++) {
    uint64_t bits = 0;
    std::memcpy(&bits, &result[index * unit], unit);
    ASSERT_LE(std::abs(reference::decode(type, bits) - exact[index]), context.size * epsilon)
        << toString(type) << " at " << index;
  }
  std::vector<char> first = result;
  context.broadcast(first.data(), first.size(), 0);
  EXPECT_TRUE(result == first) << "ranks differ in " << toString(type);
}

TEST_P(GpuCalls, AverageRandomDataAsFloat64Does) {
  for (const int size : sizes(2)) {
    for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
      run(size, wiring, [&](const Context& context) {
        for (const size_t count : {kSmall, kShared, real() ? kLarge : kMedium}) {
          checkRandomAverage(*context, DataType::Float32, 0x1p-24, count);
          checkRandomAverage(*context, DataType::Float16, 0x1p-11, count);
          checkRandomAverage(*context, DataType::BFloat16, 0x1p-8, count);
        }
      });
    }
  }
}

TEST_P(GpuCalls, WaitForTheirOwnStreamAndForNoOther) {
  run(2, Wiring::Shm, [](const Context& context) {
    TestStream held;
    const TestStream free;
    GpuBuffer first(kLarge * sizeof(uint32_t), held.get());
    GpuBuffer second(kLarge * sizeof(uint32_t), free.get());
    expectRightSum(*context, first, kLarge);  // The first kernel to be loaded waits for all.
    for (const size_t count : {kSmall, kLarge}) {
      held.hold();
      first.write(terms(context->rank, kLarge, count));
      const gloo::Work work = context->allreduceAsync(first.as<uint32_t>(), count, {}, held.get());
      expectRightSum(*context, second, count);
      EXPECT_FALSE(work.test());
      held.release();
      work.wait();
      std::vector<uint32_t> result = first.read<uint32_t>();
      result.resize(count);
      EXPECT_TRUE(result == totals(context->size, count, count));
    }
  });
}

TEST_P(GpuCalls, CarryMessagesInTheOrderOfPosting) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    run(2, wiring, [](const Context& context) {
      TestStream held;
      const TestStream free;
      const std::array counts{kLarge, size_t{1}, size_t{0}, kSmall, kMedium};
      std::list<GpuBuffer> buffers;
      while (buffers.size() < counts.size()) {
        buffers.emplace_back(kLarge * sizeof(uint32_t), buffers.empty() ? held.get() : free.get());
      }
      // The first time maps and pins the memory, which under compute-sanitizer waits for all
      // streams.
      for (const bool firstIsLate : {false, true}) {
        if (firstIsLate) {
          held.hold();
        }
        std::vector<gloo::Work> works;
        for (GpuBuffer& buffer : buffers) {
          buffer.write(terms(context->rank, kLarge, works.size()));
          auto* const data = buffer.as<uint32_t>();
          works.push_back(
              context->rank == 0
                  ? context->sendAsync(data, counts[works.size()], 1, 7, buffer.stream())
                  : context->recvAsync(data, kLarge, gloo::kAnySource, 7, buffer.stream()));
        }
        works.back().wait();
        held.release();
        size_t index = 0;
        for (const GpuBuffer& buffer : buffers) {
          works[index].wait();
          std::vector<uint32_t> expected = terms(context->rank, kLarge, index);
          std::ranges::copy(terms(0, counts[index], index), expected.begin());
          EXPECT_EQ(works[index].receivedBytes(), counts[index] * sizeof(uint32_t));
          EXPECT_TRUE(buffer.read<uint32_t>() == expected) << "message " << index;
          index++;
        }
      }
    });
  }
}

TEST_P(GpuCalls, ExchangeMessagesWithHostMemory) {
  run(2, Wiring::Shm, [](const Context& context) {
    std::vector<uint32_t> host = terms(0, kLarge);
    if (context->rank == 0) {
      context->send(host.data(), kLarge, 1);
      std::ranges::fill(host, 0);
      context->recv(host.data(), kLarge, 1);
      EXPECT_TRUE(host == terms(0, kLarge));
    } else {
      const GpuBuffer buffer(terms(1, kLarge), nullptr);
      context->recv(buffer.as<uint32_t>(), kLarge, 0, 0, buffer.stream());
      context->send(buffer.as<uint32_t>(), kLarge, 0, 0, buffer.stream());
    }
  });
}

REGLOO_ON_HARDWARE(GpuCalls, Hardware::Simulated, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
