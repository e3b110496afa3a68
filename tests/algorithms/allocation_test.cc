#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include "tests/algorithms/scenario.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define REGLOO_SANITIZER_OWNS_NEW
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define REGLOO_SANITIZER_OWNS_NEW
#endif
#endif

namespace {
size_t allocations = 0;
}  // namespace

#ifndef REGLOO_SANITIZER_OWNS_NEW
// Inlined, these would look to the compiler like `new` paired with `free`.
[[gnu::noinline]] void* operator new(size_t size) {
  allocations++;
  void* memory = std::malloc(size == 0 ? 1 : size);
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
#endif

namespace regloo {
namespace {

TEST(Schedule, PlanningAndBuildingAgainAllocateNothing) {
#ifdef REGLOO_SANITIZER_OWNS_NEW
  GTEST_SKIP() << "the sanitizer replaces operator new, so allocations cannot be counted";
#endif
  for (Scenario scenario : allAlgorithms()) {
    if (scenario.algorithm == gloo::AlgorithmKind::Hierarchical) {
      continue;
    }
    scenario.size = 21;
    scenario.count = 1'000'003;
    scenario.glooSemantics = true;
    const Group group(scenario);
    Schedule schedule;
    const auto countAllocations = [&] {
      const size_t before = allocations;
      for (int rank = 0; rank < scenario.size; rank++) {
        const Plan plan = makePlan(group.calls()[rank], group.topology());
        group.build(rank, plan.segments - 1, schedule);
      }
      return allocations - before;
    };
    EXPECT_GT(countAllocations(), 0) << scenario.describe();
    EXPECT_EQ(countAllocations(), 0) << scenario.describe();
  }
}

}  // namespace
}  // namespace regloo
