// The GPU's kernels against the host's, bit for bit, on awkward values.

#include <list>

#include "kernels/reduce.h"
#include "tests/cuda/gpus.h"
#include "tests/kernels/reference.h"

namespace regloo::test {
namespace {

using gloo::DataType;
using gloo::Op;

constexpr size_t kCount = 70003;

std::vector<char> randomElements(DataType type, std::mt19937_64& random) {
  std::vector<char> bytes(kCount * sizeOf(type));
  for (size_t at = 0; at < bytes.size(); at += sizeOf(type)) {
    const uint64_t bits = reference::randomElement(type, random);
    std::memcpy(&bytes[at], &bits, sizeOf(type));
  }
  return bytes;
}

/// Works on all but the first `skipped` elements and the last.
void compare(DataType type, Op op, size_t skipped, std::mt19937_64& random) {
  const size_t at = skipped * sizeOf(type);
  const size_t count = kCount - skipped - 1;
  std::vector<char> expected = randomElements(type, random);
  const std::vector<char> other = randomElements(type, random);
  const GpuBuffer left(expected, nullptr);
  const GpuBuffer right(other, nullptr);
  findKernel(type, op)(&expected[at], &expected[at], &other[at], count);
  gloo::reduceOnStream(type, op, left.data() + at, left.data() + at, right.data() + at, count,
                       nullptr);
  EXPECT_TRUE(left.contents() == expected)
      << toString(type) << " " << toString(op) << " from element " << skipped;
}

/// Folds three inputs into a partial result, and that and two more into the final one.
void compareFolds(Arithmetic arithmetic, size_t skipped, std::mt19937_64& random) {
  const size_t unit = sizeOf(arithmetic.type);
  const size_t wideUnit = arithmetic.wide ? gloo::detail::wideSizeOf(arithmetic.type) : unit;
  std::vector<std::vector<char>> buffers;
  std::list<GpuBuffer> copies;
  std::vector<char*> onHost;
  std::vector<char*> onGpu;
  for (int index = 0; index <= arithmetic.ranks; index++) {
    const bool isPartial = index == arithmetic.ranks;
    buffers.push_back(isPartial ? std::vector<char>(kCount * wideUnit)
                                : randomElements(arithmetic.type, random));
    copies.emplace_back(buffers.back(), nullptr).contents();
    const size_t at = skipped * (isPartial ? wideUnit : unit);
    onHost.push_back(buffers.back().data() + at);
    onGpu.push_back(copies.back().data() + at);
  }
  const size_t count = kCount - skipped - 1;
  const auto foldAll = [&](const std::vector<char*>& data, auto fold) {
    fold(FoldResult{data[5], 3}, std::array<FoldSource, 3>{{{data[0]}, {data[1]}, {data[2]}}});
    fold(FoldResult{data[3]}, std::array<FoldSource, 3>{{{data[3]}, {data[5], 3}, {data[4]}}});
  };
  foldAll(onHost, [&](FoldResult result, const auto& sources) {
    findFold(arithmetic.type, arithmetic.op)(arithmetic, result, sources.data(), sources.size(),
                                             count);
  });
  cuda::Gpu& gpu = cuda::Gpu::withOrdinal(0);
  foldAll(onGpu, [&](FoldResult result, const auto& sources) {
    gpu.run(cuda::combineJob(arithmetic, result, sources, count));
  });
  auto expected = buffers.begin();
  for (const GpuBuffer& copy : copies) {
    EXPECT_TRUE(copy.contents() == *expected++)
        << toString(arithmetic.type) << " " << toString(arithmetic.op)
        << (arithmetic.wide ? ", wide," : "") << " from element " << skipped;
  }
}

using GpuKernel = GpuTest;

TEST_P(GpuKernel, GivesTheHostsBitsForEveryTypeAndOperator) {
  run(1, Wiring::Shm, [](const Context& /*context*/) {
    std::mt19937_64 random(1);
    for (int type = 0; type <= static_cast<int>(DataType::Float64); type++) {
      for (int op = 0; op < static_cast<int>(Op::Custom); op++) {
        for (size_t skipped = 0; skipped < 2 && findKernel(DataType(type), Op(op)) != nullptr;
             skipped++) {
          compare(DataType(type), Op(op), skipped, random);
        }
      }
    }
  });
}

TEST_P(GpuKernel, FoldsToTheHostsBits) {
  run(1, Wiring::Shm, [](const Context& /*context*/) {
    std::mt19937_64 random(1);
    for (int number = 0; number <= static_cast<int>(DataType::Float64); number++) {
      const auto type = DataType(number);
      for (const Op op : {Op::Sum, Op::Product, Op::Avg}) {
        for (size_t skipped = 0; skipped < 2 && findFold(type, op) != nullptr; skipped++) {
          compareFolds({type, op, 5, gloo::detail::isInteger(type)}, skipped, random);
          if (gloo::detail::isHalf(type)) {
            compareFolds({type, op, 5, /*wide=*/true}, skipped, random);
          }
        }
      }
    }
  });
}

REGLOO_ON_HARDWARE(GpuKernel, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
