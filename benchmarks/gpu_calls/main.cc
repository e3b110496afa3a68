// Times each form of an allreduce on GPU memory, and the host's share of a queued one. Build the
// target `gpu_calls`, and run `regloo run -n 2 bin/gpu_calls`.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <numeric>
#include <vector>

#include "gloo/cuda_private.h"
#include "gloo/gloo.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostCount = size_t{64} << 20;
constexpr int kCalls = 10;
constexpr int kRounds = 9;

struct Times {
  double whole;
  double onHost;
};

class Bench {
 public:
  void printRow(size_t count) {
    const auto blocking = [&](float* data) { world_->allreduce(data, count, {}, *stream_); };
    const auto queued = [&](float* data) {
      world_->allreduce(data, count, {}, gloo::queued(*stream_));
    };
    std::vector<Times> times;
    for (float* const data : {*ordinary_, own_.data()}) {
      times.push_back(measure(data, count, blocking));
      times.push_back(measure(data, count, queued));
    }
    const Times replayed = measureGraph(*ordinary_, count);
    if (world_->rank == 0) {
      std::printf("%10zu %10.0f %10.0f %10.1f %10.0f %12.0f %12.0f\n", count * sizeof(float),
                  times[0].whole, times[1].whole, times[1].onHost, replayed.whole, times[2].whole,
                  times[3].whole);
    }
  }

  int rank() const { return world_->rank; }

 private:
  Times measureGraph(float* data, size_t count) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    CUDA_CHECK(cudaStreamBeginCapture(*stream_, cudaStreamCaptureModeGlobal));
    world_->allreduce(data, count, {}, *stream_);
    CUDA_CHECK(cudaStreamEndCapture(*stream_, &graph));
    CUDA_CHECK(cudaGraphInstantiate(&instance, graph, 0));
    const Times times = measure(
        data, count, [&](float* /*data*/) { CUDA_CHECK(cudaGraphLaunch(instance, *stream_)); });
    CUDA_CHECK(cudaGraphExecDestroy(instance));
    CUDA_CHECK(cudaGraphDestroy(graph));
    return times;
  }

  /// Medians of the slowest rank's microseconds.
  Times measure(float* data, size_t count, const std::function<void(float*)>& call) {
    verify(data, count, call);
    std::vector<double> whole;
    std::vector<double> onHost;
    for (int round = 0; round < kRounds; round++) {
      world_->barrier();
      const auto start = Clock::now();
      const auto elapsed = [&] {
        return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / kCalls;
      };
      for (int index = 0; index < kCalls; index++) {
        call(data);
      }
      onHost.push_back(elapsed());
      CUDA_CHECK(cudaStreamSynchronize(*stream_));
      whole.push_back(elapsed());
    }
    return {median(whole), median(onHost)};
  }

  double median(std::vector<double>& samples) {
    world_->allreduce(samples.data(), samples.size(), gloo::Op::Max);
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
  }

  void verify(float* data, size_t count, const std::function<void(float*)>& call) {
    const auto term = [](size_t index, int rank) {
      return static_cast<float>(index % 1021 + rank);
    };
    std::vector<float> values(count);
    for (size_t index = 0; index < count; index++) {
      values[index] = term(index, world_->rank);
    }
    const size_t bytes = count * sizeof(float);
    CUDA_CHECK(cudaMemcpyAsync(data, values.data(), bytes, cudaMemcpyDefault, *stream_));
    call(data);
    CUDA_CHECK(cudaMemcpyAsync(values.data(), data, bytes, cudaMemcpyDefault, *stream_));
    CUDA_CHECK(cudaStreamSynchronize(*stream_));
    const auto size = static_cast<float>(world_->size);
    for (size_t index = 0; index < count; index++) {
      GLOO_ENFORCE_EQ(values[index], (term(index, 0) + (size - 1) / 2) * size, "at ", index);
    }
  }

  std::shared_ptr<gloo::Context> world_ = gloo::connect();
  gloo::CudaStream stream_{gloo::getCurrentGPUID()};
  gloo::CudaMemory<float> ordinary_{kMostCount};
  gloo::SharedBuffer<float> own_ = world_->allocate<float>(kMostCount, *stream_);
};

}  // namespace

int main() try {
  Bench bench;
  if (bench.rank() == 0) {
    std::printf("%10s %10s %10s %10s %10s %12s %12s\n", "bytes", "blocking", "queued", "on host",
                "in a graph", "own: block", "own: queued");
  }
  for (const size_t kibibytes : {1, 1 << 10, 1 << 14, 1 << 18}) {
    bench.printRow(kibibytes * 1024 / sizeof(float));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_calls: %s\n", error.what());
  return 1;
}
