// Selection under a budget of links.

#include "algorithms/links.h"

#include <gmock/gmock.h>

#include "gloo/common/logging.h"
#include "tests/algorithms/scenario.h"

namespace regloo {
namespace {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr size_t kLarge = size_t{1} << 20;

/// The fewest peers with which any of the collective's algorithms is sure to manage.
int fewestPeers(gloo::CollectiveKind collective, int size) {
  int fewest = size - 1;
  for (const gloo::AlgorithmKind algorithm : gloo::algorithmsFor(collective)) {
    fewest = std::min(fewest, mostPeers(collective, algorithm, size));
  }
  return fewest;
}

TEST(Links, TheBoundHoldsForEveryAlgorithm) {
  for (Scenario scenario : allAlgorithms()) {
    for (const int size : {1, 2, 3, 7, 16, 21, 33, 47, 64}) {
      scenario.size = size;
      scenario.count = 100;
      scenario.root = size / 3;
      const Ranks ranks(scenario);
      EXPECT_LE(ranks.costs().peers, mostPeers(scenario.collective, ranks.plan().algorithm, size))
          << scenario.describe();
    }
  }
}

TEST(Links, SelectionKeepsToTheBudgetWhereAnAlgorithmCan) {
  for (const gloo::CollectiveKind collective : allCollectives()) {
    for (const Placement placement :
         {Placement::OneHost, Placement::OnePerHost, Placement::Scattered}) {
      for (const auto& [size, budget] :
           {std::pair{16, 6}, {16, 12}, {45, 6}, {45, 18}, {70, 24}, {130, 48}}) {
        for (const size_t count : {size_t{1}, kLarge}) {
          if (fewestPeers(collective, size) <= budget) {
            const Scenario scenario{.collective = collective,
                                    .size = size,
                                    .count = count,
                                    .root = size / 3,
                                    .segments = 1,
                                    .placement = placement,
                                    .ranksPerHost = size / 4,
                                    .linkBudget = budget};
            EXPECT_LE(Ranks(scenario).costs().peers, budget) << scenario.describe();
          }
        }
      }
    }
  }
}

TEST(Links, SchedulesChosenUnderABudgetAreRight) {
  for (const gloo::CollectiveKind collective : allCollectives()) {
    for (const Placement placement : {Placement::OneHost, Placement::RoundRobin}) {
      for (const int budget : {6, 15}) {
        for (const size_t count : {size_t{3}, size_t{70001}}) {
          const Scenario scenario{.collective = collective,
                                  .size = 23,
                                  .count = count,
                                  .root = 5,
                                  .placement = placement,
                                  .ranksPerHost = 12,
                                  .linkBudget = budget};
          EXPECT_NO_THROW(Ranks(scenario).check()) << scenario.describe();
        }
      }
    }
  }
}

TEST(Links, ABudgetThatSufficesChangesNothing) {
  Scenario scenario{.collective = Alltoall, .size = 49, .count = kLarge, .linkBudget = 48};
  EXPECT_EQ(Ranks(scenario).plan().algorithm, Direct);
  scenario.size++;
  EXPECT_EQ(Ranks(scenario).plan().algorithm, Bruck);
  EXPECT_THAT(Ranks(scenario).plan().reason, HasSubstr("ulimit -n"));
}

TEST(Links, ACallThatHasNoChoiceMayPassTheBudgetButNotTheLimit) {
  for (Scenario scenario :
       {Scenario{.collective = Alltoallv}, Scenario{.collective = Gatherv},
        Scenario{.algorithm = TwoShot}, Scenario{.algorithm = Bcube, .radix = 1000}}) {
    scenario.count = 10;
    scenario.linkBudget = 48;
    scenario.size = 200;
    EXPECT_NO_THROW(Ranks{scenario}) << scenario.describe();
    scenario.size = 300;
    EXPECT_THAT([&] { Ranks{scenario}; }, ThrowsMessage<gloo::EnforceNotMet>(AllOf(
                                              HasSubstr("to 299 others"), HasSubstr("is about 256"),
                                              HasSubstr("`ulimit -n 1024`"))));
  }
  EXPECT_NO_THROW(Ranks({.algorithm = Bcube, .size = 300, .count = 10, .linkBudget = 48}));
}

}  // namespace
}  // namespace regloo
