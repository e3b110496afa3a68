// The claims of docs/algorithms.md, measured on the schedules.

#include <gtest/gtest.h>

#include <array>
#include <bit>

#include "tests/algorithms/scenario.h"

namespace regloo {
namespace {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;

constexpr size_t kMiB = size_t{1} << 20;
constexpr std::array kSizes{2, 3, 5, 8, 17, 31, 32, 33, 100};
constexpr std::array kEvenCollectives{Allreduce, Reduce, ReduceScatter, Broadcast,
                                      Allgather, Gather, Scatter,       Alltoall};

size_t log2RoundedUp(int size) {
  return std::bit_width(static_cast<unsigned>(size - 1));
}

bool isOnOneVector(gloo::CollectiveKind collective) {
  return collective == Allreduce || collective == Reduce || collective == Broadcast;
}

TEST(Costs, SmallCallsTakeLogarithmicTimeAtAnySize) {
  for (const gloo::CollectiveKind collective : allCollectives()) {
    for (const int size : kSizes) {
      const Scenario scenario{.collective = collective,
                              .size = size,
                              .count = 2,
                              .root = size / 2,
                              .placement = Placement::OnePerHost};
      EXPECT_LE(Ranks(scenario).check().latency, log2RoundedUp(size)) << scenario.describe();
    }
  }
}

TEST(Costs, HalvingDoublingAndBcubeTakeTwoLogarithms) {
  for (const int size : kSizes) {
    EXPECT_LE(Ranks({.algorithm = HalvingDoubling, .size = size, .count = 1000}).check().latency,
              2 * log2RoundedUp(size));
  }
  EXPECT_EQ(Ranks({.algorithm = Bcube, .size = 64, .count = 1000, .radix = 4}).check().latency, 6);
  EXPECT_EQ(Ranks({.algorithm = Bcube, .size = 26, .count = 1000, .radix = 3}).check().latency, 6);
}

TEST(Costs, LargeCallsMoveTheFewestBytes) {
  for (const gloo::CollectiveKind collective : kEvenCollectives) {
    for (const int size : kSizes) {
      // Blocks that divide evenly among all ranks, and among all but the root.
      const size_t count = isOnOneVector(collective) ? size_t{16384} * size * (size - 1) : kMiB;
      const Scenario scenario{.collective = collective,
                              .size = size,
                              .count = count,
                              .root = size / 2,
                              .segments = 1,
                              .placement = Placement::OnePerHost};
      const size_t bytes = count * scenario.elementSize;
      // A reduce or broadcast that does not chain moves what an allreduce does, or a little less.
      const size_t bound =
          isOnOneVector(collective) ? 2 * bytes / size * (size - 1) : bytes * (size - 1);
      const Costs costs = Ranks(scenario).costs();
      EXPECT_LE(costs.sentBytes, bound) << scenario.describe();
      EXPECT_LE(costs.receivedBytes, bound) << scenario.describe();
    }
  }
}

TEST(Costs, AChainMovesEachByteOnce) {
  for (const gloo::CollectiveKind collective : {Reduce, Broadcast}) {
    const Costs costs =
        Ranks({.collective = collective, .algorithm = Ring, .size = 7, .count = kMiB}).costs();
    EXPECT_EQ(costs.sentBytes, 4 * kMiB);
    EXPECT_EQ(costs.receivedBytes, 4 * kMiB);
  }
}

TEST(Costs, LargeGroupsKeepToLogarithmicallyManyPeers) {
  for (const gloo::CollectiveKind collective :
       {Allreduce, Barrier, Reduce, Broadcast, Allgather, ReduceScatter}) {
    for (const Placement placement :
         {Placement::OneHost, Placement::OnePerHost, Placement::RoundRobin}) {
      for (const size_t count : {size_t{1}, size_t{16384}, 64 * kMiB}) {
        for (const bool oversubscribed : {false, true}) {
          const Scenario scenario{.collective = collective,
                                  .size = 256,
                                  .count = count,
                                  .segments = 1,
                                  .placement = placement,
                                  .ranksPerHost = 32,
                                  .oversubscribed = oversubscribed};
          EXPECT_LE(Ranks(scenario).costs().peers, 3 * log2RoundedUp(256)) << scenario.describe();
        }
      }
    }
  }
}

TEST(Costs, NetworkBytesDoNotGrowWithRanksPerHost) {
  constexpr int kHosts = 4;
  for (const gloo::CollectiveKind collective :
       {Allreduce, Reduce, ReduceScatter, Broadcast, Allgather, Gather, Scatter}) {
    for (const Placement placement : {Placement::Consecutive, Placement::RoundRobin}) {
      for (const size_t total : {size_t{192}, 3 * kMiB}) {
        const auto networkBytes = [&](int ranksPerHost) {
          const int size = kHosts * ranksPerHost;
          return Ranks({.collective = collective,
                        .size = size,
                        .count = isOnOneVector(collective) ? total : total / size,
                        .root = size - 1,
                        .placement = placement,
                        .ranksPerHost = ranksPerHost})
              .costs()
              .networkBytes;
        };
        for (const int ranksPerHost : {2, 3, 8, 16}) {
          EXPECT_LE(networkBytes(ranksPerHost), networkBytes(1) + networkBytes(1) / 100)
              << gloo::toString(collective) << " of " << total << " with " << ranksPerHost;
        }
      }
    }
  }
}

TEST(Costs, UnequalHostsSendAnAllreduceOverTheNetworkOnce) {
  const Costs costs =
      Ranks({.size = 29, .count = kMiB, .placement = Placement::Scattered, .ranksPerHost = 8})
          .costs();
  EXPECT_LT(costs.networkBytes, 2 * (4 * kMiB));
}

TEST(Costs, SmallBlocksTravelTogetherOnAnyPlacement) {
  for (const gloo::CollectiveKind collective : {Allgather, ReduceScatter, Gather, Scatter}) {
    const Scenario scenario{.collective = collective,
                            .size = 256,
                            .count = 1,
                            .placement = Placement::RoundRobin,
                            .ranksPerHost = 32};
    EXPECT_LE(Ranks(scenario).costs().messages, 4 * log2RoundedUp(256)) << scenario.describe();
  }
}

TEST(Costs, ScratchIsBoundedAndAllreduceNeedsNone) {
  for (Scenario scenario : allAlgorithms()) {
    for (const int size : {2, 5, 19}) {
      for (const size_t count : {size_t{1000}, kMiB / size, 5 * kMiB + 1}) {
        scenario.size = size;
        scenario.count = count;
        scenario.placement = Placement::RoundRobin;
        scenario.segmentBytes = 64 * kMiB;  // Must not raise the bound.
        EXPECT_LE(Ranks(scenario).costs().scratchBytes,
                  scenario.collective == Allreduce ? 0 : 4 * kMiB)
            << scenario.describe();
      }
    }
  }
}

TEST(Costs, StepsGrowNoFasterThanTheData) {
  constexpr int kSize = 16'001;
  std::vector<int> hostOfRank(kSize);
  std::vector<size_t> counts(kSize);
  for (const int ranksPerHost : {1, 8}) {
    for (int rank = 0; rank < kSize; rank++) {
      hostOfRank[rank] = rank / ranksPerHost;
    }
    const Topology topology(hostOfRank, true, false, 192);
    for (const gloo::CollectiveKind collective :
         {ReduceScatter, ReduceScatterv, Allgather, Gather, Scatter, Alltoall}) {
      for (const size_t bytes : {8, 1000, 16384}) {
        for (int rank = 0; rank < kSize; rank++) {
          counts[rank] = bytes - rank % 3;
        }
        gloo::Call call;
        call.collective = collective;
        call.elementSize = 1;
        call.count = bytes;
        call.counts = counts.data();
        const Plan plan = makePlan(call, topology);
        Schedule schedule;
        size_t steps = 0;
        size_t scratchBytes = 0;
        for (size_t segment = 0; segment < plan.segments; segment++) {
          buildSchedule(call, topology, plan, 0, segment, schedule);
          steps += schedule.stepCount();
          scratchBytes = std::max(scratchBytes, schedule.scratchCount());
        }
        SCOPED_TRACE(testing::Message()
                     << gloo::toString(collective) << " of " << bytes << " with " << ranksPerHost);
        EXPECT_LE(steps, kSize * (3 + 2 * bytes / 4096));
        EXPECT_LE(scratchBytes, 4 * kMiB);
      }
    }
  }
}

TEST(Costs, APipelineCrossesEachUplinkOnceAndKeepsToItsScratch) {
  for (const gloo::CollectiveKind collective : {Reduce, Broadcast}) {
    for (int hosts = 2; hosts <= 20; hosts++) {
      for (const size_t elementSize : {4, 12}) {
        const Scenario scenario{.collective = collective,
                                .size = 4 * hosts,
                                .count = 32 * kMiB / elementSize,
                                .elementSize = elementSize,
                                .root = hosts,
                                .placement = Placement::RoundRobin};
        const Costs costs = Ranks(scenario).costs();
        EXPECT_LE(costs.networkBytes, 32 * kMiB + 4096) << scenario.describe();
        EXPECT_LE(costs.scratchBytes, 4 * kMiB) << scenario.describe();
      }
    }
  }
}

TEST(Costs, AllgatherAcrossManyHostsKeepsToItsScratch) {
  for (const size_t count : {1023, 1024, 32769}) {
    const Ranks ranks({.collective = Allgather,
                       .size = 2000,
                       .count = count,
                       .placement = Placement::Consecutive});
    Schedule schedule;
    ranks.build(0, 0, schedule);
    EXPECT_LE(schedule.scratchCount() * 4, 4 * kMiB) << count;
  }
}

TEST(Costs, OversubscribedHostsStillUseARingBetweenThem) {
  Scenario scenario{.collective = Allreduce,
                    .size = 4,
                    .count = kMiB,
                    .placement = Placement::OnePerHost,
                    .sharedMemory = false,
                    .oversubscribed = true};
  EXPECT_EQ(Ranks(scenario).plan().algorithm, Ring);
  scenario.placement = Placement::OneHost;
  EXPECT_EQ(Ranks(scenario).plan().algorithm, HalvingDoubling);
}

/// A cluster where only the network's latency costs anything: one second.
constexpr Cluster kOnlyLatency{1e30, 1, 0, 1, 0, 1e30};
/// One where only the uplinks do: one second for a MiB.
constexpr Cluster kOnlyUplinks{kMiB, 0, 0, 0, 0, 1e30};

TEST(Simulator, AgreesWithTheCheckerOnLatencyAndPeers) {
  for (Scenario scenario : allAlgorithms()) {
    scenario.size = 13;
    scenario.count = 40;
    scenario.placement = Placement::Scattered;
    const Ranks ranks(scenario);
    const Prediction prediction = ranks.simulate(kOnlyLatency);
    EXPECT_NEAR(prediction.seconds, ranks.check().latency, 1e-6) << scenario.describe();
    EXPECT_EQ(prediction.peers, ranks.costs().peers) << scenario.describe();
  }
}

TEST(Simulator, RanksShareTheirHostsUplink) {
  const auto seconds = [](gloo::AlgorithmKind algorithm, Placement placement) {
    return Ranks({.algorithm = algorithm,
                  .size = 8,
                  .count = 4 * kMiB,
                  .placement = placement,
                  .ranksPerHost = 2})
        .simulate(kOnlyUplinks)
        .seconds;
  };
  // Of 16 MiB, each link of the ring carries 2 * 7/8, and each of four hosts need send 2 * 3/4.
  EXPECT_NEAR(seconds(Ring, Placement::Consecutive), 28, 0.5);
  EXPECT_NEAR(seconds(Ring, Placement::RoundRobin), 56, 0.5);
  EXPECT_NEAR(seconds(Auto, Placement::RoundRobin), 24, 0.5);
}

TEST(Simulator, StepsStream) {
  const auto seconds = [](gloo::CollectiveKind collective, gloo::AlgorithmKind algorithm) {
    return Ranks({.collective = collective,
                  .algorithm = algorithm,
                  .size = 5,
                  .count = kMiB,
                  .placement = Placement::OnePerHost})
        .simulate(kOnlyUplinks)
        .seconds;
  };
  // A chain passes 4 MiB on piece by piece, so each of three more hops adds a quarter of a MiB.
  EXPECT_NEAR(seconds(Broadcast, Ring), 4.75, 1e-6);
  // The root's one link carries everything, in either direction.
  EXPECT_NEAR(seconds(Broadcast, Direct), 16, 1e-6);
  EXPECT_NEAR(seconds(Reduce, Direct), 16, 1e-6);
}

TEST(Simulator, LocalStagesOfALargeAllreduceHideBehindTheNetwork) {
  const Ranks ranks(
      {.size = 8, .count = 8 * kMiB, .placement = Placement::RoundRobin, .ranksPerHost = 2});
  Cluster slowCores = kOnlyUplinks;
  slowCores.coreRate = 8 * kMiB;
  // The network needs 48 seconds, and the local stages would add 10.
  EXPECT_LT(ranks.simulate(slowCores).seconds, 52);
}

TEST(Simulator, LocalStagesOfAPipelineHideBehindTheNetwork) {
  Cluster slowCores = kOnlyUplinks;
  slowCores.coreRate = 4 * kMiB;
  for (const gloo::CollectiveKind collective : {Reduce, Broadcast}) {
    const Ranks ranks({.collective = collective,
                       .size = 16,
                       .count = 4 * kMiB,
                       .placement = Placement::RoundRobin});
    // The network needs 16 seconds, and a local stage through one rank would add 8 or more.
    EXPECT_LT(ranks.simulate(slowCores).seconds, 23) << gloo::toString(collective);
  }
}

TEST(Simulator, ReportsADeadlock) {
  const auto receiveOnly = [](int rank, size_t /*segment*/, Schedule& schedule) {
    schedule.add(1, {peer(1 - rank)}, {output(0)});
    schedule.endRound();
  };
  EXPECT_THROW(simulate({1, 4, receiveOnly}, Topology({0, 1}, false, false), {}), std::logic_error);
}

}  // namespace
}  // namespace regloo
