// The GPU's kernel against the host's, bit for bit, on awkward values.

#include "cuda/fence.h"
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
  if (op != Op::Avg) {
    findKernel(type, op)(&expected[at], &expected[at], &other[at], count);
    gloo::reduceOnStream(type, op, left.data() + at, left.data() + at, right.data() + at, count,
                         nullptr);
  } else {
    left.contents();
    cuda::Gpu& gpu = cuda::Gpu::withOrdinal(0);
    const int divisor = skipped == 0 ? 3 : 5001;
    divide(type, &expected[at], count, divisor);
    gpu.divide(type, left.data() + at, count * sizeOf(type), divisor);
    cuda::Fence(gpu, gpu.inward()).wait();
  }
  EXPECT_TRUE(left.contents() == expected)
      << toString(type) << " " << toString(op) << " from element " << skipped;
}

using GpuKernel = GpuTest;

TEST_P(GpuKernel, GivesTheHostsBitsForEveryTypeAndOperator) {
  run(1, Wiring::Shm, [](const Context& /*context*/) {
    std::mt19937_64 random(1);
    for (int type = 0; type <= static_cast<int>(DataType::Float64); type++) {
      for (int op = 0; op < static_cast<int>(Op::Custom); op++) {
        for (size_t skipped = 0; skipped < 2 && reference::supports(DataType(type), Op(op));
             skipped++) {
          compare(DataType(type), Op(op), skipped, random);
        }
      }
    }
  });
}

REGLOO_ON_HARDWARE(GpuKernel, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
