// What a build without CUDA has in place of cuda_benchmarks.cc and gpu_memory.cc.

#include <stdexcept>

#include "tools/bench/benchmark.h"
#include "tools/bench/gpu_memory.h"

namespace regloo::tools {

std::span<const Benchmark> cudaBenchmarks() {
  return {};
}

std::unique_ptr<GpuMemory> openGpuMemory(int /*rank*/, int /*inputs*/) {
  throw std::invalid_argument("CUDA is not in this build");
}

}  // namespace regloo::tools
