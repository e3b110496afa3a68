// Calls that are in flight together.

#include <gmock/gmock.h>

#include <latch>
#include <random>

#include "engine/progress/burst.h"
#include "tests/engine/sums.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using Layers = std::vector<std::vector<float>>;

// Together they need several times a peer's credit.
Layers makeLayers(int rank) {
  std::mt19937 random(rank);
  Layers layers;
  for (size_t layer = 0; layer < 300; layer++) {
    std::ranges::generate(layers.emplace_back(1 + layer * layer * 37 % 5000),
                          [&] { return std::normal_distribution<float>()(random); });
  }
  return layers;
}

Layers summedOneByOne(const Context& context) {
  Layers layers = makeLayers(context->rank);
  for (auto& layer : layers) {
    context->allreduce(layer.data(), layer.size());
  }
  return layers;
}

gloo::Call taggedSum(std::vector<float>& layer, uint32_t tag) {
  gloo::Call call = sumOf(layer);
  call.tag = tag;
  return call;
}

std::vector<gloo::Work> startSums(const Context& context, Layers& layers) {
  std::vector<gloo::Work> works;
  works.reserve(layers.size());
  for (auto& layer : layers) {
    works.push_back(context->start(taggedSum(layer, works.size())));
  }
  return works;
}

TEST(Burst, HoldsBackNeitherTheFirstCallsNorThoseAfterAPause) {
  Burst burst;
  auto now = Clock::now();
  for (int round = 0; round < 2; round++, now += 1ms) {
    EXPECT_FALSE(burst.holdsBack(now));
    EXPECT_FALSE(burst.holdsBack(now += 1us));
    EXPECT_TRUE(burst.holdsBack(now += 1us));
  }
}

TEST(Burst, ThatGoesOnIsSentAtIntervals) {
  Burst burst;
  auto now = Clock::now();
  int sent = 0;
  for (int call = 0; call < 1000; call++) {
    sent += burst.holdsBack(now += 10us) ? 0 : 1;
  }
  EXPECT_THAT(sent, testing::AllOf(testing::Gt(40), testing::Lt(60)));
}

class Batching : public WiringTest {};
REGLOO_ON_WIRINGS(Batching, Wiring::Shm, Wiring::Tcp, Wiring::Choppy);

TEST_P(Batching, GivesTheBitsOfLoneCalls) {
  runThreads(3, GetParam(), [](const Context& context) {
    const Layers expected = summedOneByOne(context);
    Layers layers = makeLayers(context->rank);
    std::ranges::for_each(startSums(context, layers), &gloo::Work::wait);
    EXPECT_TRUE(layers == expected);
  });
}

TEST_P(Batching, NeedsNeitherAWaitNorTheSameOrder) {
  std::latch finished(2);
  runThreads(2, GetParam(), [&](const Context& context) {
    const Layers expected = summedOneByOne(context);
    Layers layers = makeLayers(context->rank);
    std::vector<gloo::Work> works;
    if (context->rank == 0) {
      works = startSums(context, layers);
    } else {
      for (size_t tag = layers.size(); tag-- > 0;) {
        EXPECT_NO_THROW(context->run(taggedSum(layers[tag], tag)));
      }
    }
    finished.arrive_and_wait();
    std::ranges::for_each(works, &gloo::Work::wait);
    EXPECT_TRUE(layers == expected);
  });
}

TEST(Burst, LosesNoSendAtExit) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    std::array<int, 8> values{};
    context->barrier();
    if (context->rank == 0) {
      int never = 0;
      context->recvAsync(&never, 1, 1);
      values.fill(7);
      for (const int& value : values) {
        context->sendAsync(&value, 1, 1);
      }
      std::exit(0);
    }
    for (int& value : values) {
      context->recv(&value, 1, 0);
    }
    EXPECT_THAT(values, testing::Each(7));
  });
}

TEST_P(Batching, LetsASmallCallPassALargeOne) {
  runThreads(2, GetParam(), [](const Context& context) {
    std::vector<float> large(1 << 21, 1);
    std::vector<float> small(1, 1);
    gloo::Work work = context->rank == 0 ? context->start(taggedSum(large, 1)) : gloo::Work();
    context->run(taggedSum(small, 0));
    work = context->rank == 0 ? work : context->start(taggedSum(large, 1));
    work.wait();
    EXPECT_EQ(small[0], 2);
    EXPECT_EQ(std::ranges::count(large, 2), large.size());
  });
}

}  // namespace
}  // namespace regloo::test
