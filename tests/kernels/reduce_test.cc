#include "kernels/reduce.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "kernels/instruction_set.h"
#include "tests/kernels/reference.h"

namespace regloo {
namespace {

using gloo::DataType;
using gloo::Op;
using Elements = std::vector<uint64_t>;

/// Elements at a chosen distance from a cache line's start, between bytes that must not change.
class Buffer {
 public:
  Buffer(DataType type, const Elements& elements, size_t offset = 0)
      : size_(sizeOf(type)),
        count_(elements.size()),
        storage_(count_ * size_ + 4 * kLine, kGuard),
        start_(kLine + (offset - reinterpret_cast<uintptr_t>(storage_.data())) % kLine) {
    for (size_t i = 0; i < count_; ++i) {
      std::memcpy(data() + i * size_, &elements[i], size_);
    }
  }

  uint8_t* data() { return storage_.data() + start_; }

  testing::AssertionResult holds(const Elements& expected) const {
    for (size_t i = 0; i < count_; ++i) {
      uint64_t actual = 0;
      std::memcpy(&actual, &storage_[start_ + i * size_], size_);
      if (actual != expected[i]) {
        return testing::AssertionFailure()
               << (testing::Message() << "element " << i << " of " << count_ << " is 0x" << std::hex
                                      << actual << ", not 0x" << expected[i]);
      }
    }
    const auto isGuard = [](uint8_t byte) { return byte == kGuard; };
    const uint8_t* base = storage_.data();
    if (!std::all_of(base, base + start_, isGuard) ||
        !std::all_of(base + start_ + count_ * size_, base + storage_.size(), isGuard)) {
      return testing::AssertionFailure() << "a write went outside " << count_ << " elements";
    }
    return testing::AssertionSuccess();
  }

 private:
  static constexpr size_t kLine = 64;
  static constexpr uint8_t kGuard = 0xa5;

  size_t size_;
  size_t count_;
  std::vector<uint8_t> storage_;
  size_t start_;
};

struct Case {
  DataType type;
  Op op;
};

std::vector<Case> allCases() {
  std::vector<Case> cases;
  for (size_t type = 0; type < kDataTypeCount; ++type) {
    for (size_t op = 0; op < kOpCount; ++op) {
      cases.push_back({static_cast<DataType>(type), static_cast<Op>(op)});
    }
  }
  return cases;
}

std::vector<Case> supportedCases() {
  auto cases = allCases();
  std::erase_if(cases,
                [](Case c) { return c.op == Op::Avg || !reference::supports(c.type, c.op); });
  return cases;
}

std::string describe(DataType type, Op op) {
  return std::string(toString(type)) + " " + toString(op);
}

Elements reduced(DataType type, Op op, const Elements& a, const Elements& b) {
  Elements result(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    result[i] = reference::reduce(type, op, a[i], b[i]);
  }
  return result;
}

Elements everyHalf() {
  Elements elements(1 << 16);
  std::iota(elements.begin(), elements.end(), 0);
  return elements;
}

class Kernels : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (GetParam().kernels == nullptr) {
      GTEST_SKIP() << "this CPU lacks " << GetParam().name;
    }
  }

  static const TypeKernels& kernelsOf(DataType type) {
    return (*GetParam().kernels)[static_cast<size_t>(type)];
  }

  static ReduceKernel kernel(DataType type, Op op) {
    return kernelsOf(type).reduce[static_cast<size_t>(op)];
  }

  Elements randomElements(DataType type, size_t count) {
    Elements elements(count);
    std::ranges::generate(elements, [&] { return reference::randomElement(type, random_); });
    return elements;
  }

  /// Reduces random elements into a third buffer, into the first operand, and into the second.
  void checkReduce(DataType type, Op op, size_t count, size_t offset) {
    SCOPED_TRACE(describe(type, op) + " at offset " + std::to_string(offset));
    const Elements a = randomElements(type, count);
    const Elements b = randomElements(type, count);
    const Elements expected = reduced(type, op, a, b);
    Buffer out(type, Elements(count), offset);
    Buffer first(type, a, offset * 3);
    Buffer second(type, b, offset * 5);

    kernel(type, op)(out.data(), first.data(), second.data(), count);
    ASSERT_TRUE(out.holds(expected));
    kernel(type, op)(first.data(), first.data(), second.data(), count);
    ASSERT_TRUE(first.holds(expected)) << "with out == a";
    kernel(type, op)(second.data(), Buffer(type, a).data(), second.data(), count);
    ASSERT_TRUE(second.holds(expected)) << "with out == b";
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_P(Kernels, ExistForExactlyTheSupportedOperators) {
  for (const auto [type, op] : allCases()) {
    const bool supported = reference::supports(type, op);
    EXPECT_EQ(kernel(type, op) != nullptr, supported && op != Op::Avg) << describe(type, op);
    EXPECT_EQ(kernelsOf(type).fold[static_cast<size_t>(op)] != nullptr,
              supported && needsFold({type, op}, 3))
        << describe(type, op);
  }
}

TEST_P(Kernels, MatchTheReferenceForEveryTailLength) {
  for (const auto [type, op] : supportedCases()) {
    kernel(type, op)(nullptr, nullptr, nullptr, 0);
    for (size_t count = 0; count * sizeOf(type) <= 200; ++count) {
      ASSERT_NO_FATAL_FAILURE(checkReduce(type, op, count, count));
    }
  }
}

TEST_P(Kernels, MatchTheReferenceAtEveryAlignment) {
  for (const auto [type, op] : supportedCases()) {
    for (size_t offset = 0; offset < 64; ++offset) {
      ASSERT_NO_FATAL_FAILURE(checkReduce(type, op, 1100 / sizeOf(type), offset));
    }
  }
}

TEST_P(Kernels, MatchTheReferenceOnLongBuffers) {
  for (const auto [type, op] : supportedCases()) {
    for (const size_t offset : {0, 1, 8}) {
      ASSERT_NO_FATAL_FAILURE(checkReduce(type, op, 20'011 / sizeOf(type), offset));
    }
  }
}

// A defect in a half type may spoil only a few results in 100,000, so every value is tried, in the
// vector loop and as a single element.
TEST_P(Kernels, StreamSumsLikeTheReference) {
  for (const auto [type, op] : supportedCases()) {
    if (op != Op::Sum || type == DataType::Bool) {
      continue;
    }
    const ReduceKernel stream = kernelsOf(type).streamingSum;
    for (const size_t count : {0, 1, 63, 1001}) {
      const Elements a = randomElements(type, count);
      const Elements b = randomElements(type, count);
      for (const size_t offset : {0, 1, 16, 56}) {
        Buffer out(type, Elements(count), offset);
        stream(out.data(), Buffer(type, a, 8).data(), Buffer(type, b).data(), count);
        EXPECT_TRUE(out.holds(reduced(type, op, a, b))) << describe(type, op) << " at " << offset;
      }
    }
  }
}

TEST_P(Kernels, ReduceEveryHalfWithVariedPartners) {
  const Elements all = everyHalf();
  for (const DataType type : {DataType::Float16, DataType::BFloat16}) {
    std::vector<Elements> partners;
    // Itself, its negative, and values close to those: ties, carries and cancellation.
    for (const uint64_t flip : {0x0, 0x8000, 0x1, 0x8001, 0x4d5, 0x9833}) {
      for (uint64_t& element : partners.emplace_back(all)) {
        element ^= flip;
      }
    }
    while (partners.size() < 12) {
      partners.push_back(randomElements(type, all.size()));
    }
    Buffer a(type, all);
    for (const Elements& partner : partners) {
      Buffer b(type, partner);
      for (const Op op : {Op::Sum, Op::Product, Op::Min, Op::Max}) {
        const Elements expected = reduced(type, op, all, partner);
        const ReduceKernel reduce = kernel(type, op);
        Buffer together(type, all);
        Buffer singly(type, all);
        reduce(together.data(), a.data(), b.data(), all.size());
        for (size_t i = 0; i < 2 * all.size(); i += 2) {
          reduce(singly.data() + i, a.data() + i, b.data() + i, 1);
        }
        ASSERT_TRUE(together.holds(expected)) << describe(type, op);
        ASSERT_TRUE(singly.holds(expected)) << describe(type, op);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, Kernels, testing::ValuesIn(instructionSets()),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(FindKernel, UsesTheFastestInstructionSet) {
  const auto sets = instructionSets();
  const KernelTable& fastest =
      *std::ranges::find_if(sets, [](const auto& set) { return set.kernels != nullptr; })->kernels;
  for (const auto [type, op] : allCases()) {
    EXPECT_EQ(findKernel(type, op),
              fastest[static_cast<size_t>(type)].reduce[static_cast<size_t>(op)]);
  }
}

TEST(FindKernel, RefusesValuesOutsideTheEnums) {
  EXPECT_EQ(findKernel(static_cast<DataType>(kDataTypeCount), Op::Sum), nullptr);
  EXPECT_EQ(findKernel(DataType::Int32, static_cast<Op>(kOpCount)), nullptr);
}

}  // namespace
}  // namespace regloo
