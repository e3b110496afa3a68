// Lossy compression of GPU memory.

#include <cmath>
#include <random>

#include "engine/exec/gpu/cuda_reduction.h"
#include "tests/cuda/gpus.h"

namespace regloo::test {
namespace {

using gloo::Compression;
using gloo::DataType;
using GpuCompression = GpuTest;

std::vector<float> gradientsOf(int rank, size_t count) {
  std::mt19937 random(rank);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

TEST_P(GpuCompression, RoundsAsTheHostsCodecsDo) {
  run(1, Wiring::Shm, [](const Context& /*context*/) {
    // Random bits have every exponent, and NaNs. The rest is like real data.
    std::vector<float> values = gradientsOf(0, kMedium);
    std::mt19937 random(1);
    std::generate_n(values.begin(), kMedium / 2,
                    [&] { return std::bit_cast<float>(static_cast<uint32_t>(random())); });
    values[5] = -INFINITY;
    const size_t bytes = kMedium * sizeof(float);
    for (const Packing packing : {Packing(DataType::Float32, Compression::BFloat16),
                                  Packing(DataType::Float32, Compression::Int8),
                                  Packing(DataType::Float16, Compression::Int8),
                                  Packing(DataType::BFloat16, Compression::Int8)}) {
      const bool feedsBack = packing.type() == DataType::Float32;
      std::vector<float> expected = values;
      std::vector<float> lost(kMedium, 1);
      const GpuBuffer data(expected, nullptr);
      const GpuBuffer residual(lost, nullptr);
      residual.contents();
      char* const bits = reinterpret_cast<char*>(expected.data());
      quantise(packing, bits, bytes, feedsBack ? lost.data() : nullptr);
      cuda::Gpu::withOrdinal(0).run(gpu::roundingJob(packing, data.data(), data.data(), bytes,
                                                     feedsBack ? residual.as<float>() : nullptr));
      EXPECT_TRUE(data.contents() == std::vector(bits, bits + bytes))
          << toString(packing.type()) << " " << toString(packing.compression());
      EXPECT_TRUE(residual.read<float>() == lost);
    }
  });
}

TEST_P(GpuCompression, GivesAllRanksTheSameBitsAndKeepsWhatItLeftOut) {
  runOnHosts({0, 1, 2, 0}, [](const Context& context) {
    const TestStream stream;
    for (const Compression compression : {Compression::BFloat16, Compression::Int8}) {
      std::vector<float> exact = gradientsOf(context->rank, kMedium);
      GpuBuffer data(exact, stream.get());
      const GpuBuffer residual(std::vector<float>(kMedium), stream.get());
      data.queues = context->rank % 2 == 0;
      gloo::Call call{.collective = gloo::CollectiveKind::Allreduce,
                      .input = data.data(),
                      .output = data.data(),
                      .count = kMedium,
                      .stream = data.stream(),
                      .compression = compression,
                      .residual = residual.as<float>()};
      call.setElementType<float>();
      context->run(call);

      const std::vector<float> result = data.read<float>();
      std::vector<float> first = result;
      std::vector<float> lost = residual.read<float>();
      context->broadcast(first.data(), kMedium, 0);
      context->allreduce(exact.data(), kMedium);
      context->allreduce(lost.data(), kMedium);
      EXPECT_TRUE(result == first);
      EXPECT_FALSE(result == exact);
      for (size_t index = 0; index < kMedium; index++) {
        ASSERT_NEAR(result[index] + lost[index], exact[index], 1e-5) << index;
        ASSERT_NEAR(result[index], exact[index], 0.3) << index;
      }
    }
  });
}

REGLOO_ON_HARDWARE(GpuCompression, Hardware::Simulated, Hardware::Gpu);

}  // namespace
}  // namespace regloo::test
