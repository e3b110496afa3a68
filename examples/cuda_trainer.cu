// Averages gradients that are on a GPU, between two kernels on one stream.
// Run it with `regloo run -n 2 -- ./cuda_trainer`. Ranks may share a GPU.

#include <cuda_runtime.h>

#include <cmath>
#include <iostream>
#include <vector>

#include "gloo/config.h"
#include "gloo/cuda_private.h"
#include "gloo/gloo.h"

constexpr int kWeights = 1 << 20;
constexpr int kThreads = 256;
constexpr int kSteps = 20;
constexpr int kSkipped = 77;

// Each rank pulls weight i toward a target of its own.
__global__ void computeGradient(float* gradient, const float* weights, int rank) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  gradient[i] = weights[i] - (i % 10 + rank);
}

__global__ void descend(float* weights, const float* gradient) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  weights[i] -= 0.5F * gradient[i];
}

int main() try {
  int gpus = 0;
  if (GLOO_USE_CUDA == 0 || cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    std::cerr << "This needs a GPU, and a regloo that was built with CUDA.\n";
    return kSkipped;
  }
  const auto world = gloo::connect();
  CUDA_CHECK(cudaSetDevice(world->rank % gpus));

  // These only own a stream and memory. Any cudaStream_t and any device pointer will do.
  const gloo::CudaStream stream(world->rank % gpus);
  const gloo::CudaMemory<float> weights(kWeights);
  const gloo::CudaMemory<float> gradient(kWeights);
  CUDA_CHECK(cudaMemsetAsync(*weights, 0, weights.bytes, *stream));

  for (int step = 0; step < kSteps; step++) {
    computeGradient<<<kWeights / kThreads, kThreads, 0, *stream>>>(*gradient, *weights,
                                                                   world->rank);
    CUDA_CHECK(cudaGetLastError());
    // It follows the first kernel, and the second sees its result.
    world->allreduce(*gradient, kWeights, gloo::Op::Avg, *stream);
    descend<<<kWeights / kThreads, kThreads, 0, *stream>>>(*weights, *gradient);
    CUDA_CHECK(cudaGetLastError());
  }

  std::vector<float> result(kWeights);
  CUDA_CHECK(cudaMemcpyAsync(result.data(), *weights, weights.bytes, cudaMemcpyDefault, *stream));
  CUDA_CHECK(cudaStreamSynchronize(*stream));
  for (int i = 0; i < kWeights; i++) {
    const double meanTarget = i % 10 + (world->size - 1) / 2.0;
    GLOO_ENFORCE_LT(std::abs(result[i] - meanTarget), 1e-4 * (1 + meanTarget), "weight ", i);
  }
  std::cout << "rank " << world->rank << " reached the mean of " << world->size << " targets\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
