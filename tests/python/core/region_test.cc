#include "python/core/region.h"

#include <gmock/gmock.h>

#include <bitset>
#include <deque>
#include <random>
#include <set>

#include "python/core/access_index.h"

namespace regloo::python {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr size_t kBytes = 512;
const std::array<char, kBytes> kMemory{};

/// A region, and its bytes counted one by one.
struct Sample {
  Region region;
  std::bitset<kBytes> bytes;
};

Sample randomSample(std::mt19937& random) {
  const size_t offset = random() % 64;
  const size_t run = random() % 5;
  std::bitset<kBytes> bytes;
  for (size_t i = 0; i < run; i++) {
    bytes.set(offset + i);
  }
  std::vector<Region::Dimension> dimensions(random() % 4);
  for (auto& [count, stride] : dimensions) {
    count = random() % 5;
    stride = random() % 2 == 0 ? random() % 32 : 8 * (random() % 4);
    const std::bitset<kBytes> slice = std::exchange(bytes, {});
    for (size_t i = 0; i < count; i++) {
      bytes |= slice << (i * stride);
    }
  }
  return {Region(&kMemory[offset], run, dimensions), bytes};
}

TEST(Region, OverlapsExactlyWhenItSharesAByte) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; trial++) {
    const Sample one = randomSample(random);
    const Sample other = randomSample(random);
    ASSERT_EQ(one.region.overlaps(other.region), (one.bytes & other.bytes).any()) << trial;
    if (one.region.covers(other.region)) {
      ASSERT_TRUE((other.bytes & ~one.bytes).none()) << trial;
    }
  }
}

TEST(Region, ColumnsOfAHugeMatrixAreApart) {
  const auto column = [](size_t index) { return Region(&kMemory[index], 1, {{1ULL << 40, 8}}); };
  EXPECT_FALSE(column(0).overlaps(column(1)));
  EXPECT_TRUE(column(0).overlaps(column(8)));
}

TEST(AccessIndex, AChainHasOneLinkForEachOperation) {
  AccessIndex<int> index;
  const std::vector<Access> writes(100, {Region(kMemory.data(), 8), Access::Write});
  EXPECT_THAT(index.add({writes.data(), 1}, 0), IsEmpty());
  for (int owner = 1; owner < std::ssize(writes); owner++) {
    EXPECT_THAT(index.add({&writes[owner], 1}, owner), ElementsAre(owner - 1));
  }
  index.remove({&writes.back(), 1});
  EXPECT_THAT(index.add({writes.data(), 1}, 0), IsEmpty());
}

TEST(AccessIndex, OrdersAllThatConflictAndNothingElse) {
  std::mt19937 random(2);
  AccessIndex<size_t> index;
  std::deque<Access> accesses;
  std::vector<std::set<size_t>> ancestors(150);
  for (size_t owner = 0; owner < ancestors.size(); owner++) {
    const Access& access = accesses.emplace_back(
        Access{randomSample(random).region, random() % 2 == 0 ? Access::Read : Access::Write});
    for (const size_t earlier : index.add({&access, 1}, owner)) {
      ASSERT_TRUE(access.conflictsWith(accesses[earlier]));
      ancestors[owner].insert(earlier);
      ancestors[owner].insert(ancestors[earlier].begin(), ancestors[earlier].end());
    }
    for (size_t earlier = 0; earlier < owner; earlier++) {
      ASSERT_TRUE(!access.conflictsWith(accesses[earlier]) || ancestors[owner].contains(earlier));
    }
  }
}

}  // namespace
}  // namespace regloo::python
