// How often the chosen algorithm rounds a half type, and what that and an average cost.

#include <gtest/gtest.h>

#include <bit>

#include "algorithms/selection.h"
#include "kernels/codec.h"
#include "tests/algorithms/scenario.h"

namespace regloo {
namespace {

using enum gloo::CollectiveKind;
using gloo::DataType;
using gloo::Op;

/// Visits a bfloat16 sum for every reducing collective, kind of machine and order of size.
template <typename Visit>
void forEachHalfSum(int size, std::initializer_list<Placement> placements, Visit visit) {
  for (const gloo::CollectiveKind collective : {Allreduce, Reduce, ReduceScatter, ReduceScatterv}) {
    for (const Placement placement : placements) {
      for (const size_t total : {1, 3000, 100'000, 3'000'000}) {
        for (const int machine : {0, 1, 2}) {
          const Scenario scenario{.collective = collective,
                                  .size = size,
                                  .count = hasBlocks(collective) ? total / size + 1 : total,
                                  .type = DataType::BFloat16,
                                  .root = size / 2,
                                  .placement = placement,
                                  .sharedMemory = machine != 0,
                                  .oversubscribed = machine == 2};
          SCOPED_TRACE(scenario.describe());
          visit(scenario);
        }
      }
    }
  }
}

Costs costsOf(Scenario scenario, Op op) {
  scenario.op = op;
  return Ranks(scenario).costs();
}

constexpr std::initializer_list<Placement> kFlat{Placement::OneHost, Placement::OnePerHost};
constexpr std::initializer_list<Placement> kTwoLevels{Placement::Consecutive, Placement::RoundRobin,
                                                      Placement::Scattered};

TEST(Rounding, UpTo16RanksRoundOnce) {
  for (int size = 2; size <= 16; size++) {
    for (const auto placements : {kFlat, kTwoLevels}) {
      forEachHalfSum(size, placements, [](const Scenario& scenario) {
        const Ranks ranks(scenario);
        EXPECT_LE(ranks.check().roundings, 1);
        EXPECT_LE(ranks.costs().scratchBytes, kScratchBytes);
      });
    }
  }
}

TEST(Rounding, MoreRanksRoundOnceForEachLevel) {
  for (const int size : {17, 40, 64}) {
    forEachHalfSum(size, kFlat, [](const Scenario& scenario) {
      EXPECT_EQ(Ranks(scenario).check().roundings, 2);
    });
    forEachHalfSum(size, {Placement::Consecutive}, [](const Scenario& scenario) {
      const Ranks ranks(scenario);
      const unsigned hosts = ranks.topology().hostCount();
      const bool pipelines = choosePipelineRails(ranks.calls()[0], ranks.topology()) > 0;
      EXPECT_LE(ranks.check().roundings, pipelines ? std::bit_width(hosts) + 2 : 2);
    });
  }
}

TEST(Rounding, ASmallBudgetOfLinksAddsLevelsButNoRing) {
  for (const auto& [budget, levels] : {std::pair{48, 2}, {24, 3}, {12, 6}, {2, 6}}) {
    const Ranks ranks({.size = 64,
                       .count = 1'000'000,
                       .type = DataType::Float16,
                       .placement = Placement::OnePerHost,
                       .linkBudget = std::max(budget, 6)});
    EXPECT_EQ(ranks.check().roundings, levels) << budget;
    EXPECT_LE(ranks.costs().peers, std::max(budget, 12)) << budget;
  }
}

TEST(Rounding, ARingRoundsForEachRank) {
  const Scenario ring{
      .algorithm = gloo::AlgorithmKind::Ring, .size = 7, .count = 100, .type = DataType::BFloat16};
  EXPECT_EQ(Ranks(ring).check().roundings, 6);
}

// `Max` has the algorithms of a type that needs no care. Blocks differ by cache lines.
TEST(Rounding, FewRoundingsSendNoMoreInAllOrElseOnTheBusiestLink) {
  for (const int size : {3, 4, 7, 16, 17, 40}) {
    forEachHalfSum(size, {Placement::OnePerHost}, [&](const Scenario& scenario) {
      const Costs sum = costsOf(scenario, Op::Sum);
      const Costs usual = costsOf(scenario, Op::Max);
      EXPECT_TRUE(sum.totalBytes <= usual.totalBytes ||
                  sum.networkBytes <= usual.networkBytes * 1001 / 1000 + size_t{128} * size);
    });
  }
}

TEST(Rounding, WideSumsCrossTheNetworkOnlyToBeReduced) {
  for (const int size : {8, 16}) {
    const Scenario scenario{.size = size,
                            .count = 1 << 22,
                            .type = DataType::BFloat16,
                            .placement = Placement::Consecutive};
    EXPECT_EQ(2 * costsOf(scenario, Op::Sum).networkBytes,
              3 * costsOf(scenario, Op::Max).networkBytes);
  }
}

/// How many elements the ranks finish between them. No step may start within a codec's block.
size_t countFinishedSums(const Ranks& ranks) {
  size_t finished = 0;
  Schedule schedule;
  for (int rank = 0; rank < ranks.topology().size(); rank++) {
    for (size_t segment = 0; segment < ranks.plan().segments; segment++) {
      ranks.build(rank, segment, schedule);
      for (size_t round = 0; round < schedule.roundCount(); round++) {
        for (const Step& step : schedule.round(round)) {
          finished += step.sourceCount > 1 && step.partial == 0 ? step.count : 0;
        }
      }
      for (const Operand& operand : schedule.operands()) {
        EXPECT_NE(operand.kind, Operand::Scratch);  // It has no place in a residual.
        EXPECT_TRUE(operand.isPeer() || operand.index % kQuantisedElements == 0);
      }
    }
  }
  return finished;
}

TEST(Rounding, ALossyAllreduceFinishesEachSumOnceAndInWholeBlocks) {
  using enum gloo::AlgorithmKind;
  for (const auto algorithm : {Auto, Ring, HalvingDoubling, Bcube, TwoShot, Tree, Hierarchical}) {
    for (const int size : {2, 3, 7, 18}) {
      for (const Placement placement : {Placement::OnePerHost, Placement::RoundRobin}) {
        for (const auto& [count, segmentBytes] :
             {std::pair<size_t, size_t>{17'001, 0}, {17'001, 1500}, {3'000'017, 0}}) {
          for (const DataType type : {DataType::Float32, DataType::Float16}) {
            const Scenario scenario{.algorithm = algorithm,
                                    .size = size,
                                    .count = count,
                                    .type = type,
                                    .segmentBytes = segmentBytes,
                                    .placement = placement,
                                    .ranksPerHost = size / 2,
                                    .compression = gloo::Compression::Int8};
            SCOPED_TRACE(scenario.describe());
            const Ranks ranks(scenario);
            ASSERT_TRUE(ranks.plan().quantises);
            ranks.check();
            EXPECT_EQ(countFinishedSums(ranks), count);
          }
        }
      }
    }
  }
}

TEST(Average, OfFloatsCostsNoMoreThanASumAndOfIntegersKeepsToTheScratchLimit) {
  for (Scenario scenario : allAlgorithms()) {
    scenario.size = 7;
    scenario.count = 3'000'017;
    scenario.placement = Placement::Consecutive;
    SCOPED_TRACE(scenario.describe());
    scenario.type = DataType::Float32;
    const Costs average = costsOf(scenario, Op::Avg);
    const Costs sum = costsOf(scenario, Op::Sum);
    EXPECT_EQ(average.totalBytes, sum.totalBytes);
    EXPECT_EQ(average.scratchBytes, sum.scratchBytes);
    scenario.type = DataType::Int8;
    EXPECT_LE(costsOf(scenario, Op::Avg).scratchBytes, kScratchBytes);
  }
}

}  // namespace
}  // namespace regloo
