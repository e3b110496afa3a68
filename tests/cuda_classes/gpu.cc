#include "tests/cuda_classes/gpu.h"

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>

#include "tests/support/ranks.h"

namespace regloo::test {

namespace {

bool hasGpu() {
  Processes probe(1, [](int /*rank*/) {
    int gpus = 0;
    ::_exit(cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0 ? 0 : 1);
  });
  return probe.wait(0) == 0;
}

// Any rank can tell any other's values. They lie between -8 and 8, so that 12 of them fit an int8.
double valueAt(const Element& element, uint64_t seed, int contributor, size_t index) {
  uint64_t bits = (seed + contributor) * 0x9e3779b97f4a7c15 + index;
  for (int round = 0; round < 2; round++) {
    bits = (bits ^ (bits >> 31)) * 0xbf58476d1ce4e5b9;
  }
  const double value = static_cast<double>(bits >> 11) * 0x1p-49 - 8;
  alignas(double) char rounded[sizeof(double)];
  element.store(element.whole ? std::trunc(value) : value, rounded);
  return element.load(rounded);
}

struct Buffer {
  gloo::CudaStream stream;
  gloo::CudaDevicePointer<char> device;
  gloo::CudaHostPointer<char> host;
};

Buffer makeBuffer(int gpu, size_t bytes) {
  const gloo::CudaDeviceScope scope(gpu);
  return {gloo::CudaStream(gpu), gloo::CudaDevicePointer<char>::alloc(bytes),
          gloo::CudaHostPointer<char>::alloc(bytes)};
}

void runOnce(gloo::Algorithm& algorithm, std::vector<Buffer>& buffers, bool streams) {
  int delay = 0;
  for (Buffer& buffer : buffers) {
    if (streams) {
      holdUp(*buffer.stream, delay += 2);
    }
    buffer.stream.copyAsync(buffer.device, buffer.host);
    if (!streams) {
      buffer.stream.wait();
    }
  }
  algorithm.run();
  for (Buffer& buffer : buffers) {
    buffer.stream.copyAsync(buffer.host, buffer.device);
  }
  for (Buffer& buffer : buffers) {
    buffer.stream.wait();
  }
}

}  // namespace

void holdUp(cudaStream_t stream, int milliseconds) {
  const auto sleep = [](void* time) {
    std::this_thread::sleep_for(std::chrono::milliseconds(reinterpret_cast<intptr_t>(time)));
  };
  GLOO_CUDA_CHECK(
      cudaLaunchHostFunc(stream, sleep, reinterpret_cast<void*>(intptr_t{milliseconds})));
}

void GpuTest::SetUp() {
  static const bool available = hasGpu();
  if (!available) {
    GTEST_SKIP() << "There is no GPU.";
  }
}

void checkAlgorithm(gloo::Context& context, const std::string& name, const Element& element,
                    Arrangement arrangement, const MakeAlgorithm& make,
                    const Reference& reference) {
  const auto [pointers, useStreams, count] = arrangement;
  const int first = context.rank * pointers;
  std::vector<Buffer> buffers;
  std::vector<void*> addresses;
  Streams streams;
  for (int index = 0; index < pointers; index++) {
    buffers.push_back(makeBuffer((first + index) % gloo::getDeviceCount(), count * element.size));
    addresses.push_back(*buffers.back().device);
    streams.push_back(*buffers.back().stream);
  }
  const auto algorithm = make(addresses, useStreams ? streams : Streams());

  for (int run = 0; run < 2; run++) {
    uint64_t seed = std::random_device()();
    context.broadcast(&seed, 1, /*root=*/0);
    for (int index = 0; index < pointers; index++) {
      for (int at = 0; at < count; at++) {
        element.store(valueAt(element, seed, first + index, at),
                      &buffers[index].host[at * element.size]);
      }
    }
    runOnce(*algorithm, buffers, useStreams);

    std::vector<double> values(context.size * pointers);
    size_t wrong = 0;
    for (int at = 0; at < count; at++) {
      double magnitude = 0;
      for (int contributor = 0; contributor < std::ssize(values); contributor++) {
        values[contributor] = valueAt(element, seed, contributor, at);
        magnitude += std::abs(values[contributor]);
      }
      const double expected = reference(values);
      const double bound = element.tolerance * magnitude * static_cast<double>(values.size());
      for (const Buffer& buffer : buffers) {
        const double got = element.load(&buffer.host[at * element.size]);
        if (!(std::abs(got - expected) <= bound) && wrong++ == 0) {
          ADD_FAILURE() << name << " on rank " << context.rank << " of " << context.size << ", "
                        << pointers << " pointers " << (useStreams ? "with" : "without")
                        << " streams, seed " << seed << ": element " << at << " of " << count
                        << " is " << got << ", not " << expected;
        }
      }
    }
  }
}

}  // namespace regloo::test
