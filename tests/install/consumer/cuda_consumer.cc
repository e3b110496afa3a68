// Links Gloo's CUDA classes with no nvcc, and goes as far as it can with no GPU.

#include <iostream>

#include "gloo/cuda_allreduce_ring_chunked.h"

int main() try {
  float* const data = nullptr;
  const gloo::CudaAllreduceRingChunked<float, gloo::CudaDeviceWorkspace<float>> allreduce(
      std::make_shared<gloo::Context>(0, 1), {data}, 0, {cudaStreamLegacy, cudaStreamPerThread});
  return 1;
} catch (const gloo::EnforceNotMet& error) {
  std::cout << error.what() << "\n";
}
