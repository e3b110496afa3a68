#include "engine/ops/ordinals.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace regloo::test {
namespace {

TEST(Ordinals, StaySmallWithAFreshTagForEveryCall) {
  Ordinals ordinals;
  for (uint32_t lap = 0; lap < 2; lap++) {
    for (uint64_t tag = 5; tag < 10000; tag++) {
      ASSERT_EQ(ordinals.next(tag), lap);
      ASSERT_LE(ordinals.entries(), 8);
    }
  }
}

TEST(Ordinals, TakeABitForEachTagWhenSpacesShareACounter) {
  constexpr uint64_t kTags = 10 * Ordinals::kTagsInPage;
  Ordinals ordinals;
  for (uint64_t tag = 0; tag < kTags; tag++) {
    ASSERT_EQ(ordinals.next((1 + tag % 3) << 32 | tag), 0);
  }
  EXPECT_EQ(ordinals.entries(), 1 + 3 * 10);
}

TEST(Ordinals, CountEachTagInAnyOrder) {
  Ordinals ordinals;
  std::array<uint32_t, 12> counts{};
  for (uint64_t step = 0; step < 5000; step++) {
    const uint64_t tag = (step * step * 2654435761U >> 13) % counts.size();
    ASSERT_EQ(ordinals.next(tag), counts[tag]++);
  }
}

TEST(Ordinals, CountTagsThatAreScatteredOrDense) {
  for (const uint64_t range : {uint64_t{9000}, uint64_t{1} << 20, uint64_t{1} << 32}) {
    Ordinals ordinals;
    std::map<uint64_t, uint32_t> counts;
    std::mt19937_64 random(range);
    for (int step = 0; step < 60'000; step++) {
      const uint64_t tag = random() % range;
      ASSERT_EQ(ordinals.next(tag), counts[tag]++);
    }
    for (const auto& [tag, count] : counts) {
      ASSERT_EQ(ordinals.count(tag), count);
    }
  }
}

TEST(Ordinals, NeedNoEntryForEachScatteredTag) {
  Ordinals ordinals;
  std::mt19937 random(1);
  for (int step = 0; step < 200'000; step++) {
    ordinals.next(random());
  }
  EXPECT_LT(ordinals.entries(), 1100);
}

}  // namespace
}  // namespace regloo::test
