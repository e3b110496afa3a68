#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "gloo/cuda_allreduce_bcube.h"
#include "gloo/cuda_allreduce_halving_doubling.h"
#include "gloo/cuda_allreduce_halving_doubling_pipelined.h"
#include "gloo/cuda_allreduce_local.h"
#include "gloo/cuda_allreduce_ring.h"
#include "gloo/cuda_allreduce_ring_chunked.h"
#include "gloo/cuda_broadcast_one_to_all.h"
#include "tests/cuda_classes/gpu.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using gloo::float16;
using testing::HasSubstr;
using Values = std::vector<double>;

// A type that the library has no kernels for, as PyTorch's half types are.
struct Foreign {
  explicit Foreign(double value = 0) : value(static_cast<float>(value)) {}
  explicit operator float() const { return value; }
  Foreign operator+(Foreign other) const { return Foreign(value + other.value); }

  float value;
};

template <typename T>
Element elementOf() {
  using Wide = std::conditional_t<std::is_arithmetic_v<T>, double, float>;
  const double epsilon = std::is_integral_v<T> ? 0
                         : sizeof(T) == 2      ? 0x1p-11
                         : sizeof(T) == 4      ? 0x1p-24
                                               : 0x1p-52;
  return {sizeof(T), std::is_integral_v<T>, epsilon,
          [](double value, void* element) { *static_cast<T*>(element) = static_cast<T>(value); },
          [](const void* element) -> double {
            return static_cast<Wide>(*static_cast<const T*>(element));
          }};
}

/// `make` takes the pointers and the streams, and returns the instance.
template <typename T, typename Make>
void check(const Context& context, const char* name, Arrangement arrangement,
           const Reference& reference, Make make) {
  const auto erased = [&](const std::vector<void*>& addresses, const Streams& streams) {
    std::vector<T*> pointers;
    pointers.reserve(addresses.size());
    for (void* address : addresses) {
      pointers.push_back(static_cast<T*>(address));
    }
    auto made = make(pointers, streams);
    return std::unique_ptr<gloo::Algorithm>(new decltype(made)(std::move(made)));
  };
  checkAlgorithm(*context, name, elementOf<T>(), arrangement, erased, reference);
}

double sumOf(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

// With exactly two parameters, as Caffe2 passes them.
template <template <typename, typename> class Class, typename T,
          typename Workspace = gloo::CudaHostWorkspace<T>>
void checkSum(const Context& context, const char* name, Arrangement arrangement) {
  check<T>(context, name, arrangement, sumOf, [&](const auto& pointers, const Streams& streams) {
    return Class<T, Workspace>(context, pointers, arrangement.count, streams);
  });
}

void checkBcube(const Context& context, const char* name, Arrangement arrangement,
                const gloo::CudaReductionFunction<float>* function, const Reference& reference) {
  check<float>(context, name, arrangement, reference, [&](const auto& ptrs, const auto& streams) {
    return gloo::CudaAllreduceBcube<float>(context, ptrs, arrangement.count, streams, function);
  });
}

void keepLargestMagnitude(float* x, const float* y, size_t count) {
  for (size_t index = 0; index < count; index++) {
    x[index] = std::max(std::abs(x[index]), std::abs(y[index]));
  }
}

void checkEveryClass(const Context& context, Arrangement arrangement) {
  checkSum<gloo::CudaAllreduceRing, int8_t>(context, "ring", arrangement);
  checkSum<gloo::CudaAllreduceRingChunked, float16, gloo::CudaDeviceWorkspace<float16>>(
      context, "chunked", arrangement);
  checkSum<gloo::CudaAllreduceHalvingDoubling, double>(context, "halving", arrangement);
  checkSum<gloo::CudaAllreduceHalvingDoublingPipelined, Foreign>(context, "foreign", arrangement);

  checkBcube(context, "bcube max", arrangement, gloo::CudaReductionFunction<float>::max,
             [](const Values& values) { return std::ranges::max(values); });
  const gloo::CudaReductionFunction<float> own(gloo::CUSTOM, nullptr, keepLargestMagnitude);
  checkBcube(context, "bcube own", arrangement, &own, [](const Values& values) {
    return std::max(std::ranges::max(values), -std::ranges::min(values));
  });

  const int pointers = arrangement.pointers;
  const auto ownSum = [&](const Values& values) {
    const auto first = values.begin() + context->rank * pointers;
    return std::accumulate(first, first + pointers, 0.0);
  };
  check<float>(context, "local", arrangement, ownSum, [&](const auto& ptrs, const auto& streams) {
    return gloo::CudaAllreduceLocal<float>(context, ptrs, arrangement.count, streams);
  });

  const auto last = [](const Values& values) { return values.back(); };
  check<double>(context, "broadcast", arrangement, last,
                [&](const auto& ptrs, const auto& streams) {
                  return gloo::CudaBroadcastOneToAll<double>(
                      context, ptrs, arrangement.count, context->size - 1, pointers - 1, streams);
                });
}

class CudaClasses : public GpuTest, public testing::WithParamInterface<int> {};

TEST_P(CudaClasses, MatchTheReference) {
  runProcesses(GetParam(), Wiring::Shm, [](const Context& context) {
    for (const Arrangement arrangement : {Arrangement{1, false, 1},
                                          {1, true, 1001},
                                          {2, true, 0},
                                          {2, false, 30'001},
                                          {3, true, 30'001}}) {
      checkEveryClass(context, arrangement);
    }
    // Large enough to stay on the GPU.
    checkSum<gloo::CudaAllreduceRingChunked, float>(context, "large", {2, true, 1'000'003});
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, CudaClasses, testing::Values(2, 3, 4));

using CudaClassFailure = GpuTest;

TEST_F(CudaClassFailure, LeavesEveryStreamBehindWhatWasQueued) {
  runProcesses(1, Wiring::Shm, [](const Context& context) {
    const gloo::CudaStream lead(0);
    const gloo::CudaStream other(0);
    const auto memory = gloo::CudaDevicePointer<float>::alloc(2);
    gloo::CudaAllreduceRing<float> allreduce(context, {*memory, *memory + 1}, 1, {*lead, *other});
    GLOO_CUDA_CHECK(cudaMemsetAsync(*memory, 0, 2 * sizeof(float), *lead));
    allreduce.run();  // Loading the kernel waits for every stream.
    context->closeConnections();
    holdUp(*lead, 50);
    gloo::CudaStream held(0, *lead);
    held.record();
    EXPECT_THROW(allreduce.run(), gloo::IoException);
    GLOO_CUDA_CHECK(cudaStreamSynchronize(*other));
    EXPECT_EQ(cudaEventQuery(held.getEvent()), cudaSuccess);
  });
}

// These are found before CUDA is asked anything, so they need no GPU.
TEST(CudaClassArguments, AreCheckedBeforeASlotIsDrawn) {
  using Allreduce = gloo::CudaAllreduceBcube<float>;
  using Broadcast = gloo::CudaBroadcastOneToAll<float>;
  const auto context = std::make_shared<gloo::Context>(1, 2);
  float memory[8] = {};
  float* const a = memory;
  const std::vector<std::pair<const char*, std::function<void()>>> cases = {
      {"no buffers", [&] { Allreduce(context, {}, 4); }},
      {"buffer 1 is null",
       [&] {
         Allreduce(context, {a, nullptr}, 4);
       }},
      {"negative", [&] { Allreduce(context, {a}, -1); }},
      {"context is null", [&] { Allreduce(nullptr, {a}, 4); }},
      {"function is null", [&] { Allreduce(context, {a}, 4, {}, nullptr); }},
      {"allreduce on rank 1",
       [&] {
         Allreduce(context, {a, a}, 4);
       }},
      {"0 and 1 overlap",
       [&] {
         Broadcast(context, {a, a + 3}, 4);
       }},
      {"1 streams for 2 buffers",
       [&] {
         Allreduce(context, {a, a + 4}, 4, {cudaStreamLegacy});
       }},
      {"rootRank is 2", [&] { Broadcast(context, {a}, 4, 2); }},
      {"rootPointerRank is 1", [&] { Broadcast(context, {a}, 4, 0, 1); }}};
  for (const auto& [text, make] : cases) {
    EXPECT_THAT(errorOf<gloo::EnforceNotMet>(make), HasSubstr(text));
  }
  EXPECT_EQ(context->nextSlot(), 0);
}

}  // namespace
}  // namespace regloo::test
