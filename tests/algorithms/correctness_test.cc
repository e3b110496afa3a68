#include <gtest/gtest.h>

#include <array>
#include <limits>
#include <random>
#include <tuple>

#include "algorithms/selection.h"
#include "algorithms/verify/checker.h"
#include "tests/algorithms/scenario.h"

namespace regloo {

// GoogleTest finds this by its name.
void PrintTo(const Scenario& scenario, std::ostream* stream) {  // NOLINT(*-identifier-naming)
  *stream << gloo::toString(scenario.collective) << "_" << gloo::toString(scenario.algorithm);
}

namespace {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;

constexpr size_t kBeyond32Bits = (size_t{5} << 32) + 3;
constexpr std::array kPlacements{Placement::Consecutive, Placement::RoundRobin,
                                 Placement::Scattered, Placement::OneHost, Placement::OnePerHost};

// One for each way to treat partial sums.
constexpr std::array<std::pair<gloo::DataType, gloo::Op>, 5> kArithmetics{{
    {gloo::DataType::Opaque, gloo::Op::Custom},
    {gloo::DataType::Opaque, gloo::Op::Custom},
    {gloo::DataType::Float32, gloo::Op::Avg},
    {gloo::DataType::Int32, gloo::Op::Avg},
    {gloo::DataType::BFloat16, gloo::Op::Avg},
}};

testing::AssertionResult passes(const Scenario& scenario) {
  try {
    Ranks(scenario).check();
    return testing::AssertionSuccess();
  } catch (const ScheduleFault& fault) {
    return testing::AssertionFailure() << scenario.describe() << ": " << fault.what();
  }
}

std::array<size_t, 7> awkwardCounts(size_t size) {
  return {0, 1, size - 1, size, size + 1, 4099 * size + 7, kBeyond32Bits};
}

class Algorithm : public testing::TestWithParam<Scenario> {
 protected:
  /// A scenario whose other settings are drawn from a fixed seed. Its plan is held to one segment.
  Scenario draw(int size, size_t count) {
    Scenario scenario = GetParam();
    scenario.size = size;
    scenario.count = count;
    scenario.segments = 1;
    scenario.elementSize = std::array<size_t, 5>{1, 2, 4, 8, 12}[below(5)];
    std::tie(scenario.type, scenario.op) = kArithmetics[below(kArithmetics.size())];
    scenario.root = below(size);
    scenario.radix = 2 + below(3);
    scenario.glooSemantics = below(2) == 0;
    scenario.placement = kPlacements[below(kPlacements.size())];
    scenario.ranksPerHost = 2 + below(size / 2 + 1);
    scenario.sharedMemory = below(2) == 0;
    scenario.oversubscribed = below(2) == 0;
    return scenario;
  }

  int below(size_t limit) { return static_cast<int>(random_() % limit); }

  /// Whether all ranks together send about P * P messages, or copy as many blocks.
  static bool isQuadratic() {
    const Scenario& scenario = GetParam();
    const gloo::AlgorithmKind algorithm = scenario.algorithm;
    switch (scenario.collective) {
      case Reduce:
      case Broadcast:
      case Gather:
      case Gatherv:
      case Scatter: return false;
      case Alltoall:
      case Alltoallv: return true;
      default:
        return algorithm == Ring || algorithm == Direct || algorithm == OneShot ||
               algorithm == TwoShot;
    }
  }

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam().collective) * 100 +
                       static_cast<unsigned>(GetParam().algorithm)};
};

TEST_P(Algorithm, IsRightForEveryRootAndAwkwardCountInSmallGroups) {
  for (int size = 1; size <= 12; size++) {
    for (const size_t count : awkwardCounts(size)) {
      for (int root = 0; root < size; root++) {
        Scenario scenario = draw(size, count);
        scenario.root = root;
        scenario.segments = 1 + below(3);
        ASSERT_TRUE(passes(scenario));
      }
    }
  }
}

TEST_P(Algorithm, IsRightAtEverySizeUpTo128) {
  for (int size = 1; size <= 128; size++) {
    const auto counts = awkwardCounts(size);
    // Past 32 ranks, the sizes take turns at the counts other than 0: one each, or half of them.
    const size_t turns = isQuadratic() ? counts.size() - 1 : 2;
    for (size_t index = 0; index < counts.size(); index++) {
      if (size <= 32 || (index != 0 && index % turns == size % turns)) {
        ASSERT_TRUE(passes(draw(size, counts[index])));
      }
    }
  }
}

TEST_P(Algorithm, IsRightAtLargerSizes) {
  ASSERT_TRUE(passes(draw(257, kBeyond32Bits)));
  if (!isQuadratic()) {
    ASSERT_TRUE(passes(draw(256, 255)));
    ASSERT_TRUE(passes(draw(1000, 1001)));
  }
}

TEST_P(Algorithm, IsRightOnEveryPlacement) {
  for (const Placement placement : kPlacements) {
    for (const int size : {6, 13, 24}) {
      for (const int ranksPerHost : {2, 3, 5, 9}) {
        for (const size_t count : {3, 100'003}) {
          Scenario scenario = draw(size, count);
          scenario.placement = placement;
          scenario.ranksPerHost = ranksPerHost;
          scenario.segments = 1 + below(2);
          ASSERT_TRUE(passes(scenario));
        }
      }
    }
  }
}

TEST_P(Algorithm, IsRightInThePlannedSegments) {
  for (const int size : {1, 2, 3, 4, 7, 18}) {
    Scenario scenario = draw(size, 3'000'017 / size);
    scenario.segments = 0;
    ASSERT_TRUE(passes(scenario));
    for (const size_t segmentBytes : {1, 128, 1000}) {
      scenario.count = 131;
      scenario.segmentBytes = segmentBytes;
      ASSERT_TRUE(passes(scenario));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Algorithm, testing::ValuesIn(allAlgorithms()),
                         testing::PrintToStringParamName());

TEST(Bcube, IsRightForEveryRadix) {
  for (int size = 1; size <= 128; size++) {
    for (const int radix : {2, 3, 4, 7, size <= 32 ? std::numeric_limits<int>::max() : 11}) {
      const auto [type, op] = kArithmetics[(size + radix % 100) % kArithmetics.size()];
      ASSERT_TRUE(passes({.algorithm = Bcube,
                          .size = size,
                          .count = 1009,
                          .type = type,
                          .op = op,
                          .radix = radix}));
    }
  }
}

TEST(Correctness, PipelinedAllreduceOnEveryPlacement) {
  for (const Placement placement :
       {Placement::Consecutive, Placement::RoundRobin, Placement::Scattered}) {
    for (const int size : {3, 4, 7, 9, 20}) {
      for (const size_t count : {2'100'001, 7'000'003}) {
        const Scenario scenario{.algorithm = gloo::AlgorithmKind::Hierarchical,
                                .size = size,
                                .count = count,
                                .type = gloo::DataType::Float32,
                                .op = gloo::Op::Avg,
                                .placement = placement,
                                .ranksPerHost = 2 + size % 3};
        EXPECT_NO_THROW(Ranks(scenario).check()) << scenario.describe();
      }
    }
  }
}

TEST(Correctness, PipelinesOnEveryNumberOfHostsAndEveryPlacement) {
  std::mt19937 random(1);
  int pipelines = 0;
  for (const gloo::CollectiveKind collective : {Broadcast, Reduce}) {
    for (int hosts = 2; hosts <= 34; hosts++) {
      for (const int ranksPerHost : {2, 5, hosts <= 4 ? 18 : 4}) {
        const int size = hosts * ranksPerHost;
        const auto [type, op] = kArithmetics[random() % kArithmetics.size()];
        const Scenario scenario{.collective = collective,
                                .size = size,
                                .count = 600'001 + random() % 3'000'000,
                                .elementSize = random() % 2 == 0 ? 4U : 12U,
                                .type = type,
                                .op = op,
                                .root = static_cast<int>(random() % size),
                                .glooSemantics = random() % 2 == 0,
                                .placement = kPlacements[random() % 3],
                                .ranksPerHost = ranksPerHost};
        ASSERT_TRUE(passes(scenario));
        const Ranks ranks(scenario);
        pipelines += choosePipelineRails(ranks.calls()[0], ranks.topology()) > 0 ? 1 : 0;
      }
    }
  }
  EXPECT_GT(pipelines, 100);
}

TEST(Correctness, BatchesOfEverySizeOnEveryPlacement) {
  std::mt19937 random(1);
  for (const gloo::CollectiveKind collective :
       {ReduceScatter, ReduceScatterv, Allgather, Allgatherv, Gather, Scatter, Alltoall}) {
    for (const Placement placement : kPlacements) {
      for (const int size : {7, 24, 57}) {
        Scenario scenario{.collective = collective,
                          .algorithm = collective == Alltoall ? Bruck : Hierarchical,
                          .size = size,
                          .placement = placement,
                          .ranksPerHost = 3};
        const int hosts = Ranks(scenario).topology().hostCount();
        for (; scenario.batches <= hosts; scenario.batches += 1 + scenario.batches / 4) {
          scenario.count = std::array<size_t, 4>{0, 1, 131, 100'003}[random() % 4];
          scenario.root = static_cast<int>(random() % size);
          scenario.segments = 1 + random() % 2;
          std::tie(scenario.type, scenario.op) = kArithmetics[random() % kArithmetics.size()];
          scenario.glooSemantics = random() % 2 == 0;
          ASSERT_TRUE(passes(scenario));
        }
      }
    }
  }
}

TEST(Correctness, ThePlannedBatchesOfALargeGroup) {
  for (const gloo::CollectiveKind collective : {ReduceScatter, Scatter}) {
    const Scenario scenario{.collective = collective,
                            .size = 600,
                            .count = 2001,
                            .root = 333,
                            .placement = Placement::Consecutive};
    EXPECT_EQ(Ranks(scenario).plan().batches, 2);
    EXPECT_TRUE(passes(scenario));
  }
}

}  // namespace
}  // namespace regloo
