#include "tools/bench/bench.h"

#include <gmock/gmock.h>

#include <sstream>

#include "tests/cuda_classes/gpu.h"
#include "tests/support/ranks.h"
#include "tests/tools/shell.h"

namespace regloo::tools {
namespace {

using test::Context;
using testing::HasSubstr;

BenchSettings shortSweep() {
  BenchSettings settings;
  settings.memory = Memory::Cuda;
  settings.sizes = {.first = 96, .last = 8 << 20, .factor = 256};
  settings.warmupCalls = 0;
  settings.calls = 2;
  settings.root = 1;
  return settings;
}

int sweep(const Benchmark& benchmark, const BenchSettings& settings, const Context& context) {
  std::ostringstream table;
  return runSweep(benchmark, settings, context, table);
}

Operation idleAllreduce(Workload& workload, const Benchmark& benchmark) {
  Operation operation = nativeBenchmarks().front().prepare(workload, benchmark);
  operation.call = [] {};
  return operation;
}

class CudaBench : public test::GpuTest {};

// One set of ranks runs them all, as each process takes a second to start on a GPU.
TEST_F(CudaBench, VerifiesEveryBenchmark) {
  test::runProcesses(3, test::Wiring::Shm, [](const Context& context) {
    BenchSettings settings = shortSweep();
    for (const Benchmark& benchmark : nativeBenchmarks()) {
      EXPECT_EQ(sweep(benchmark, settings, context), 0) << benchmark.name;
    }
    settings.inputs = 2;
    settings.type = gloo::DataType::Float16;
    for (const Benchmark& benchmark : cudaBenchmarks()) {
      EXPECT_EQ(sweep(benchmark, settings, context), 0) << benchmark.name;
    }

    settings = shortSweep();
    settings.elements = 100;
    Benchmark idle = nativeBenchmarks().front();
    idle.prepare = idleAllreduce;
    testing::internal::CaptureStderr();
    const int status = sweep(idle, settings, context);
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("wrong result"));
    EXPECT_EQ(status, 1);
  });
}

TEST_F(CudaBench, RunsFromTheCommandLine) {
  const Outcome outcome = shell(
      "regloo bench -n 2 -i 2 --device cuda -b 4K -e 4M -f 1024 -d bfloat16 --in-place --threads 2 "
      "&& regloo bench -n 2 -i 2 --elements 1000 --gpudirect cuda_allreduce_bcube");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("# allreduce: 2 ranks, bfloat16 sum, cuda, in place"));
  EXPECT_THAT(outcome.out, HasSubstr("# cuda_allreduce_bcube: 2 ranks, float32 sum, cuda"));
}

TEST(CudaBenchFlags, AreCheckedWithNoGpu) {
  expectUsageError("regloo bench -n 2 --device cuda allreduce_ring", "takes only cpu");
  expectUsageError("regloo bench -n 2 --device cpu cuda_allreduce_bcube", "takes only cuda");
  expectUsageError("regloo bench -n 2 cuda_allreduce", "cuda_allreduce_ring_chunked");
  const Outcome outcome = shell("CUDA_VISIBLE_DEVICES=-1 regloo bench -n 1 --device cuda");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("has no usable GPU"));
}

}  // namespace
}  // namespace regloo::tools
