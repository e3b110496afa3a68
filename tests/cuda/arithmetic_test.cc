// The cases of tests/support/arithmetic_cases.h, on GPU memory.

#include "algorithms/selection.h"
#include "os/host.h"
#include "tests/cuda/gpus.h"
#include "tests/support/arithmetic_cases.h"

namespace regloo::test {
namespace {

/// Just too much for the host path, whether or not the ranks share a GPU.
size_t onGpuAmong(int ranks) {
  return hostPathBytes(Topology(std::vector(ranks, 0), true, false, ranks, hasOneGpu())) + 4096;
}

std::unique_ptr<Elsewhere> placeOnGpu(const std::vector<char>& contents) {
  return std::make_unique<GpuBuffer>(contents, nullptr);
}

using GpuArithmetic = GpuTest;

TEST_P(GpuArithmetic, RoundsHalvesOnce) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    run(real() ? 8 : 4, wiring, [](const Context& context) {
      for (const size_t bytes : {size_t{1000}, onGpuAmong(context->size)}) {
        checkHalvesRoundOnce(*context, {.bytes = bytes, .place = placeOnGpu});
      }
    });
  }
}

TEST_P(GpuArithmetic, AveragesRightly) {
  run(real() ? 5 : 3, Wiring::Shm, [&](const Context& context) {
    checkAverages(*context, {onGpuAmong(context->size), /*everyAlgorithm=*/real(), placeOnGpu});
  });
}

TEST_P(GpuArithmetic, KeepsNaNInMinAndMax) {
  run(3, Wiring::Shm, [](const Context& context) {
    checkMinAndMaxKeepNaN(*context,
                          {onGpuAmong(context->size), /*everyAlgorithm=*/false, placeOnGpu});
  });
}

// Wide sums are then both lent and staged, and meet a lone rank's input in one step.
TEST_P(GpuArithmetic, IsRightOnSeveralHosts) {
  runOnHosts({0, 0, 0, 1}, [](const Context& context) {
    const Trials trials{onGpuAmong(context->size), /*everyAlgorithm=*/false, placeOnGpu};
    checkHalvesRoundOnce(*context, trials);
    checkAverages(*context, trials);
  });
}

REGLOO_ON_HARDWARE(GpuArithmetic, Hardware::Simulated, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
