#include <gtest/gtest.h>

#include "tests/algorithms/scenario.h"
#include "tests/support/allocations.h"
#include "tests/support/sanitizer.h"

namespace regloo {
namespace {

TEST(Schedule, PlanningAndBuildingAgainAllocateNothing) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer replaces operator new, so nothing can be counted");
  for (Scenario scenario : allAlgorithms()) {
    if (scenario.algorithm == gloo::AlgorithmKind::Hierarchical) {
      continue;
    }
    scenario.size = 21;
    scenario.count = 1'000'003;
    scenario.glooSemantics = true;
    const Ranks group(scenario);
    Schedule schedule;
    const auto countAllocations = [&] {
      const size_t before = test::allocationCount();
      for (int rank = 0; rank < scenario.size; rank++) {
        const Plan plan = makePlan(group.calls()[rank], group.topology());
        group.build(rank, plan.segments - 1, schedule);
      }
      return test::allocationCount() - before;
    };
    EXPECT_GT(countAllocations(), 0) << scenario.describe();
    EXPECT_EQ(countAllocations(), 0) << scenario.describe();
  }
}

}  // namespace
}  // namespace regloo
