#include "tools/bench/gpu_memory.h"

#include <new>
#include <stdexcept>
#include <vector>

#include "gloo/common/utils.h"
#include "gloo/cuda_stream.h"

namespace regloo::tools {

namespace {

using DeviceBytes = gloo::CudaDevicePointer<std::byte>;
using HostBytes = gloo::CudaHostPointer<std::byte>;

class CudaMemory : public GpuMemory {
 public:
  CudaMemory(size_t firstInput, int gpus)
      : firstInput_(firstInput), gpus_(gpus), stream_(gpuOf(0)) {}

  std::byte* allocate(size_t bytes, int input) override {
    const gloo::CudaDeviceScope scope(gpuOf(input));
    try {
      return *buffers_.emplace_back(DeviceBytes::alloc(bytes));
    } catch (const gloo::EnforceNotMet&) {
      GLOO_CUDA_CHECK(cudaStreamSynchronize(*stream_));  // A GPU that has failed says so.
      throw std::bad_alloc();
    }
  }

  void upload(std::byte* data, size_t bytes,
              const std::function<void(std::byte*)>& write) override {
    write(staging(bytes));
    copy(data, *staging_, bytes);
  }

  const std::byte* download(const std::byte* data, size_t bytes) override {
    copy(staging(bytes), data, bytes);
    return *staging_;
  }

  gloo::DeviceStream stream() const override { return *stream_; }

 private:
  int gpuOf(int input) const { return static_cast<int>((firstInput_ + input) % gpus_); }

  std::byte* staging(size_t bytes) {
    if (staging_.size() < bytes) {
      const gloo::CudaDeviceScope scope(stream_.getDeviceID());
      staging_ = HostBytes::alloc(bytes);
    }
    return *staging_;
  }

  void copy(void* to, const void* from, size_t bytes) {
    if (bytes > 0) {
      const gloo::CudaDeviceScope scope(stream_.getDeviceID());
      GLOO_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, *stream_));
      GLOO_CUDA_CHECK(cudaStreamSynchronize(*stream_));
    }
  }

  size_t firstInput_;
  int gpus_;
  gloo::CudaStream stream_;
  std::vector<DeviceBytes> buffers_;
  HostBytes staging_;
};

}  // namespace

std::unique_ptr<GpuMemory> openGpuMemory(int rank, int inputs) {
  int gpus = 0;
  const cudaError_t result = cudaGetDeviceCount(&gpus);
  if (result != cudaSuccess || gpus == 0) {
    throw std::runtime_error(
        gloo::MakeString("rank ", rank, " (", gloo::getHostname(), ") has no usable GPU: ",
                         cudaGetErrorString(result == cudaSuccess ? cudaErrorNoDevice : result),
                         ". See what `regloo doctor` says, and check CUDA_VISIBLE_DEVICES"));
  }
  const size_t firstInput = static_cast<size_t>(rank) * inputs;
  // Or scopes would go back to GPU 0, and every rank would make a context there.
  GLOO_CUDA_CHECK(cudaSetDevice(static_cast<int>(firstInput % gpus)));
  return std::make_unique<CudaMemory>(firstInput, gpus);
}

}  // namespace regloo::tools
