// The bandwidth of the GPU's reduction kernels, beside that of a device-to-device copy. Both count
// the bytes read and the bytes written. Build the target `gpu_kernels`, and run bin/gpu_kernels.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <random>
#include <type_traits>
#include <vector>

#include "gloo/cuda_private.h"
#include "gloo/short_names.h"

namespace {

using gloo::Op;

constexpr size_t kBytes = size_t{256} << 20;  // Of each buffer: several times the largest cache.
constexpr int kWarmUps = 5;
constexpr int kRepeats = 41;
// Random data repeats after so many elements. A prime, so that a misplaced result shows.
constexpr size_t kPeriod = 1'000'003;

using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

Event recordEvent(cudaStream_t stream) {
  cudaEvent_t handle = nullptr;
  CUDA_CHECK(cudaEventCreate(&handle));
  Event event(handle, cudaEventDestroy);
  CUDA_CHECK(cudaEventRecord(handle, stream));
  return event;
}

// All calls are queued before any is waited for, so that the time of a launch stays out.
double medianSeconds(cudaStream_t stream, const std::function<void()>& queue) {
  for (int call = 0; call < kWarmUps; call++) {
    queue();
  }
  std::vector<Event> marks;
  marks.push_back(recordEvent(stream));
  for (int call = 0; call < kRepeats; call++) {
    queue();
    marks.push_back(recordEvent(stream));
  }
  CUDA_CHECK(cudaStreamSynchronize(stream));
  std::vector<float> milliseconds(kRepeats);
  for (int call = 0; call < kRepeats; call++) {
    CUDA_CHECK(cudaEventElapsedTime(&milliseconds[call], marks[call].get(), marks[call + 1].get()));
  }
  std::ranges::sort(milliseconds);
  return milliseconds[kRepeats / 2] / 1e3;
}

class Bench {
 public:
  /// Prints a row, and tells whether the kernel's results are those of the host's.
  template <typename T>
  bool measure(Op op) {
    const std::vector<T> left = fill<T>(*left_);
    const std::vector<T> right = fill<T>(*right_);
    std::vector<T> expected(kPeriod);
    using Function = void (*)(void*, const void*, const void*, size_t);
    const Function onHost = op == Op::Sum ? Function(gloo::sum<T>) : Function(gloo::max<T>);
    onHost(expected.data(), left.data(), right.data(), kPeriod);

    const double copy = medianSeconds(*stream_, [&] { queueCopy(*out_, *left_, kBytes); });
    CUDA_CHECK(cudaMemsetAsync(*out_, 0xff, kBytes, *stream_));
    const double kernel = medianSeconds(*stream_, [&] {
      gloo::reduceOnStream(gloo::dataTypeOf<T>(), op, *out_, *left_, *right_, kBytes / sizeof(T),
                           *stream_);
    });
    const bool correct = outputRepeats(expected.data(), kPeriod * sizeof(T));

    const double kernelRate = 3.0 * kBytes / kernel / 1e9;
    const double copyRate = 2.0 * kBytes / copy / 1e9;
    std::printf("%-9s %-4s %10.1f %14.0f %12.0f %7.3f %7s\n", toString(gloo::dataTypeOf<T>()),
                toString(op), kernel * 1e6, kernelRate, copyRate, kernelRate / copyRate,
                correct ? "right" : "WRONG");
    return correct;
  }

 private:
  /// Returns one period of what it wrote.
  template <typename T>
  std::vector<T> fill(char* buffer) {
    std::vector<T> period(kPeriod);
    std::normal_distribution<double> normal;
    for (T& element : period) {
      if constexpr (std::is_integral_v<T>) {
        element = static_cast<T>(random_());
      } else {
        element = static_cast<T>(normal(random_));
      }
    }
    const size_t step = kPeriod * sizeof(T);
    for (size_t offset = 0; offset < kBytes; offset += step) {
      queueCopy(buffer + offset, period.data(), std::min(step, kBytes - offset));
    }
    CUDA_CHECK(cudaStreamSynchronize(*stream_));
    return period;
  }

  bool outputRepeats(const void* period, size_t step) {
    queueCopy(*host_, *out_, kBytes);
    CUDA_CHECK(cudaStreamSynchronize(*stream_));
    for (size_t offset = 0; offset < kBytes; offset += step) {
      if (std::memcmp(*host_ + offset, period, std::min(step, kBytes - offset)) != 0) {
        return false;
      }
    }
    return true;
  }

  void queueCopy(void* to, const void* from, size_t bytes) {
    CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, *stream_));
  }

  gloo::CudaStream stream_{gloo::getCurrentGPUID()};
  gloo::CudaMemory<char> left_{kBytes};
  gloo::CudaMemory<char> right_{kBytes};
  gloo::CudaMemory<char> out_{kBytes};
  gloo::CudaHostPointer<char> host_ = gloo::CudaHostPointer<char>::alloc(kBytes);
  std::mt19937 random_{std::random_device()()};
};

}  // namespace

int main() try {
  Bench bench;
  cudaDeviceProp properties{};
  CUDA_CHECK(cudaGetDeviceProperties(&properties, gloo::getCurrentGPUID()));
  std::printf("# %s, buffers of %zu MiB, median of %d calls\n", properties.name, kBytes >> 20,
              kRepeats);
  std::printf("%-9s %-4s %10s %14s %12s %7s %7s\n", "type", "op", "time (us)", "kernel (GB/s)",
              "copy (GB/s)", "ratio", "result");
  const std::vector<bool> correct = {
      bench.measure<float>(Op::Sum),          bench.measure<gloo::float16>(Op::Sum),
      bench.measure<gloo::bfloat16>(Op::Sum), bench.measure<double>(Op::Sum),
      bench.measure<int32_t>(Op::Sum),        bench.measure<int8_t>(Op::Sum),
      bench.measure<gloo::float16>(Op::Max),  bench.measure<gloo::bfloat16>(Op::Max)};
  return std::count(correct.begin(), correct.end(), false) == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_kernels: %s\n", error.what());
  return 1;
}
