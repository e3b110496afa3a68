#include "algorithms/plan.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <limits>

#include "algorithms/blocks.h"
#include "gloo/common/logging.h"
#include "tests/algorithms/scenario.h"

namespace regloo {
namespace {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;
using testing::AllOf;
using testing::HasSubstr;

constexpr size_t kMebibyte = size_t{1} << 20;

/// Visits every step of every rank and segment, with its schedule.
template <typename Visit>
void forEachStep(const Scenario& scenario, Visit visit) {
  const Ranks group(scenario);
  Schedule schedule;
  for (int rank = 0; rank < scenario.size; rank++) {
    for (size_t segment = 0; segment < group.plan().segments; segment++) {
      group.build(rank, segment, schedule);
      for (size_t round = 0; round < schedule.roundCount(); round++) {
        for (const Step& step : schedule.round(round)) {
          visit(schedule, step);
        }
      }
    }
  }
}

TEST(Names, AreSnakeCaseAndParseBack) {
  EXPECT_STREQ(gloo::toString(ReduceScatterv), "reduce_scatterv");
  EXPECT_STREQ(gloo::toString(Barrier), "barrier");
  EXPECT_STREQ(gloo::toString(OneShot), "one_shot");
  for (const Scenario& scenario : allAlgorithms()) {
    EXPECT_EQ(gloo::parseAlgorithm(gloo::toString(scenario.algorithm)), scenario.algorithm);
  }
  EXPECT_EQ(gloo::parseAlgorithm("Halving-DOUBLING"), HalvingDoubling);
}

TEST(Names, AnUnknownOneIsReportedWithThoseAllowed) {
  EXPECT_THAT([] { gloo::parseAlgorithm("rnig"); },
              testing::ThrowsMessage<gloo::EnforceNotMet>(
                  AllOf(HasSubstr("\"rnig\""), HasSubstr("auto, ring, halving_doubling"))));
  EXPECT_THROW(gloo::parseAlgorithm(""), gloo::EnforceNotMet);
}

TEST(Blocks, AreCutOnCacheLinesWhenLargeEnough) {
  for (const size_t elementSize : {1, 4, 12, 128}) {
    const Blocks blocks({0, 100'003}, 7, elementSize);
    for (size_t member = 0; member < 7; member++) {
      EXPECT_EQ(blocks[member].begin * elementSize % 64, 0);
      EXPECT_NEAR(static_cast<double>(blocks[member].count()), 100'003 / 7.0, 64);
    }
  }
  EXPECT_EQ(Blocks({0, 8}, 4, 4)[3].count(), 2);
}

TEST(Blocks, DoNotOverflow) {
  constexpr size_t kMost = std::numeric_limits<size_t>::max();
  const Blocks blocks({0, kMost}, 1000, 1);
  for (size_t member = 0; member < 1000; member++) {
    EXPECT_LE(blocks[member].count(), kMost / 1000 + 64);
  }
  EXPECT_EQ(blocks[999].end, kMost);
}

TEST(Plan, ChoosesOneOfTheCollectivesOwnAlgorithms) {
  for (const gloo::CollectiveKind collective : allCollectives()) {
    for (const int size : {1, 2, 4, 9, 40}) {
      for (const size_t count : {size_t{0}, size_t{5000}, 64 * kMebibyte}) {
        for (const Placement placement :
             {Placement::OneHost, Placement::OnePerHost, Placement::Scattered}) {
          const Scenario scenario{
              .collective = collective, .size = size, .count = count, .placement = placement};
          EXPECT_THAT(gloo::algorithmsFor(collective),
                      testing::Contains(Ranks(scenario).plan().algorithm))
              << scenario.describe();
        }
      }
    }
  }
}

TEST(Plan, KeepsAForcedAlgorithm) {
  for (Scenario scenario : allAlgorithms()) {
    scenario.size = 5;
    if (scenario.algorithm != Auto) {
      EXPECT_EQ(Ranks(scenario).plan().algorithm, scenario.algorithm);
    }
  }
}

TEST(Plan, RefusesAnAlgorithmThatCannotRunTheCall) {
  EXPECT_THAT([] { return Ranks({.collective = Alltoall, .algorithm = Ring}).plan(); },
              testing::ThrowsMessage<gloo::EnforceNotMet>(
                  HasSubstr("alltoall has no algorithm \"ring\"; use one of auto, direct, bruck")));
  EXPECT_THAT([] { return Ranks({.algorithm = Bcube, .size = 4, .radix = 1}).plan(); },
              testing::ThrowsMessage<gloo::EnforceNotMet>(HasSubstr("radix of bcube is 1")));
}

TEST(Plan, FollowsSizeAndTopology) {
  EXPECT_EQ(Ranks({.size = 4, .count = 2}).plan().algorithm, OneShot);
  EXPECT_EQ(Ranks({.size = 4, .count = 16 * kMebibyte}).plan().algorithm, TwoShot);
  EXPECT_EQ(Ranks({.size = 256, .count = 2}).plan().algorithm, RecursiveDoubling);
  EXPECT_EQ(Ranks({.size = 256, .count = 16 * kMebibyte}).plan().algorithm, HalvingDoubling);
  Scenario overTcp{.size = 8, .count = 16 * kMebibyte, .sharedMemory = false};
  EXPECT_EQ(Ranks(overTcp).plan().algorithm, Ring);
  overTcp.oversubscribed = true;
  EXPECT_EQ(Ranks(overTcp).plan().algorithm, HalvingDoubling);
  overTcp.placement = Placement::RoundRobin;
  EXPECT_EQ(Ranks(overTcp).plan().algorithm, Hierarchical);
}

TEST(Plan, SendsFewMessagesAmongOversubscribedRanksWithoutSharedMemory) {
  const auto choice = [](gloo::CollectiveKind collective, size_t count, bool oversubscribed) {
    const Scenario scenario{.collective = collective,
                            .size = 4,
                            .count = count,
                            .sharedMemory = false,
                            .oversubscribed = oversubscribed};
    return Ranks(scenario).plan().algorithm;
  };
  EXPECT_EQ(choice(Alltoall, 2, false), Direct);
  EXPECT_EQ(choice(Alltoall, 2, true), Bruck);
  EXPECT_EQ(choice(Alltoall, kMebibyte, true), Direct);
  EXPECT_EQ(choice(Broadcast, kMebibyte / 16, false), HalvingDoubling);
  EXPECT_EQ(choice(Broadcast, kMebibyte / 16, true), Tree);
  EXPECT_EQ(choice(Broadcast, kMebibyte, true), Ring);
}

TEST(Plan, StreamsSingleRoundsInOneSegment) {
  for (Scenario scenario : allAlgorithms()) {
    scenario.size = 4;
    scenario.count = 1024 * kMebibyte;
    if (scenario.algorithm == Direct || scenario.algorithm == OneShot) {
      EXPECT_EQ(Ranks(scenario).plan().segments, 1) << scenario.describe();
    }
  }
}

TEST(Plan, SegmentBytesCapsEveryStep) {
  for (Scenario scenario : allAlgorithms()) {
    if (scenario.collective == Gatherv || scenario.collective == Alltoallv) {
      continue;
    }
    scenario.size = 5;
    scenario.count = 1001;
    for (const size_t cap : {128, 1000}) {
      scenario.segmentBytes = cap;
      size_t longest = 0;
      forEachStep(scenario, [&](const Schedule& /*schedule*/, const Step& step) {
        longest = std::max(longest, step.count * scenario.elementSize);
      });
      EXPECT_LE(longest, cap) << scenario.describe();
    }
  }
  EXPECT_EQ(Ranks({.size = 2, .count = 320, .segmentBytes = 128}).plan().segments, 10);
}

TEST(Schedule, ADirectScatterReadsOneBlockAtATime) {
  const Scenario scenario{
      .collective = Scatter, .algorithm = Direct, .size = 6, .count = 100, .root = 2};
  size_t reads = 0;
  forEachStep(scenario, [&](const Schedule& schedule, const Step& step) {
    const Operand source = schedule.sources(step)[0];
    if (source.kind == Operand::Input) {
      EXPECT_LE(source.index % scenario.count + step.count, scenario.count);
      reads++;
    }
  });
  EXPECT_EQ(reads, 6);
}

TEST(Schedule, TwoRanksDoubleInOneTrailingExchange) {
  Schedule schedule;
  Ranks({.algorithm = RecursiveDoubling, .size = 2, .count = 8}).build(1, 0, schedule);
  ASSERT_EQ(schedule.roundCount(), 1);
  ASSERT_EQ(schedule.round(0).size(), 2);
  EXPECT_EQ(schedule.destinations(schedule.round(0)[0])[0], peer(0));
  EXPECT_TRUE(schedule.round(0)[1].trailsPrevious);
}

TEST(Schedule, EmptyCallsStillExchangeMessages) {
  for (Scenario scenario : allAlgorithms()) {
    scenario.size = 5;
    EXPECT_GT(Ranks(scenario).costs().messages, 0) << scenario.describe();
  }
}

TEST(Schedule, OnlyRootedCollectivesAddAcknowledgements) {
  for (Scenario scenario : allAlgorithms()) {
    scenario.size = 5;
    scenario.count = 10;
    const auto countSteps = [&] {
      size_t steps = 0;
      forEachStep(scenario, [&](const Schedule& /*schedule*/, const Step& /*step*/) { steps++; });
      return steps;
    };
    const size_t eager = countSteps();
    scenario.glooSemantics = true;
    const gloo::CollectiveKind kind = scenario.collective;
    EXPECT_EQ(countSteps() > eager, kind == Reduce || kind == Broadcast || kind == Gather ||
                                        kind == Gatherv || kind == Scatter)
        << scenario.describe();
  }
}

}  // namespace
}  // namespace regloo
