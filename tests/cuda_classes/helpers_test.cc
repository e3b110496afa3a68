#include <gmock/gmock.h>

#include <mutex>

#include "gloo/cuda_allreduce_ring.h"
#include "gloo/cuda_private.h"
#include "tests/cuda_classes/gpu.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using testing::HasSubstr;
using Device = gloo::CudaDevicePointer<int>;
using Host = gloo::CudaHostPointer<int>;
using Function = gloo::CudaReductionFunction<int>;
using Ints = std::vector<int>;

Host borrow(Ints& values) {
  return Host::create(values.data(), values.size());
}

void expectRefusal(const char* text, const std::function<void()>& action) {
  EXPECT_THAT(errorOf<gloo::EnforceNotMet>(action), HasSubstr(text));
}

Ints download(gloo::CudaStream& stream, const Device& device) {
  Ints values(device.size());
  const Host pinned = Host::alloc(device.size());
  stream.copyAsync(pinned, device);
  stream.copyAsync(borrow(values), pinned);
  stream.wait();
  return values;
}

void checkReductions(gloo::CudaStream& stream) {
  Ints left = {3, -2, 7, 9};
  Ints right = {5, 4, -1, 100};
  Device x = Device::alloc(4);
  Device y = Device::alloc(4);
  stream.copyAsync(y, borrow(right));
  for (const auto& [function, expected] : {std::pair{Function::sum, Ints{8, 2, 6, 9}},
                                           {Function::product, {15, -8, -7, 9}},
                                           {Function::min, {3, -2, -1, 9}},
                                           {Function::max, {5, 4, 7, 9}}}) {
    stream.copyAsync(x, borrow(left));
    function->call(x, y, 3, stream);
    EXPECT_EQ(download(stream, x), expected);
    Ints onHost = left;
    function->call(borrow(onHost), borrow(right), 3, stream);
    EXPECT_EQ(onHost, expected);
  }
  gloo::CudaLocalMemcpy<int, Device, Device>(stream, y, x, 2, 2).run();
  EXPECT_EQ(download(stream, x), (Ints{5, 4, -1, 100}));
}

void checkOwnership(int gpu) {
  gloo::CudaMemory<int> first(10);
  const gloo::CudaMemory<int> memory = std::move(first);
  EXPECT_EQ(memory.bytes, 40U);
  const Device whole = Device::create(*memory, memory.elements);
  EXPECT_TRUE(Device::create(whole) == whole);
  EXPECT_EQ(whole.range(4, 6).getDeviceID(), gpu);
  EXPECT_EQ(gloo::getGPUIDForPointer(*whole.range(4, 6)), gpu);  // No borrower has freed it.
}

class CudaHelpers : public GpuTest {};

TEST_F(CudaHelpers, WorkAndRefuseWhatCannot) {
  runProcesses(1, Wiring::Shm, [](const Context& context) {
    const int gpu = gloo::getDeviceCount() - 1;
    {
      const gloo::CudaDeviceScope scope(gpu);
      gloo::CudaStream stream(gpu);
      checkReductions(stream);
      checkOwnership(gpu);
      expectRefusal("shorter", [&] { stream.copyAsync(Device::alloc(2), Host::alloc(1)); });
    }
    EXPECT_EQ(gloo::getCurrentGPUID(), 0);

    int onHost = 0;
    expectRefusal("not in the memory of a GPU", [&] { Device::create(&onHost, 1); });
    expectRefusal("buffer 0 is in host memory",
                  [&] { gloo::CudaAllreduceRing<int>(context, {&onHost}, 1); });
    expectRefusal("cudaErrorMemoryAllocation", [] { Device::alloc(size_t{1} << 44); });
    expectRefusal("cudaErrorInvalidDevice", [&] { CUDA_CHECK(cudaSetDevice(gpu + 1)); });
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  });
}

TEST(CudaHostPointer, BorrowsRanges) {
  Ints values = {1, 2, 3};
  Host range = borrow(values).range(1, 2);
  const Host moved = std::move(range);
  EXPECT_EQ(&moved[1], &values[2]);
  EXPECT_EQ(moved.getCount(), 2);
  EXPECT_FALSE(moved == moved.range(0, 1));
  expectRefusal("does not fit in 2", [&] { moved.range(1, 2); });
  expectRefusal("does not fit in 2", [&] { moved.range(SIZE_MAX, 2); });
}

TEST(CudaShared, TakesTheProgramsMutex) {
  const std::mutex* const original = &gloo::CudaShared::getMutex();
  std::mutex own;
  gloo::CudaShared::setMutex(&own);
  EXPECT_EQ(&gloo::CudaShared::getMutex(), &own);
  gloo::CudaShared::setMutex(nullptr);
  EXPECT_EQ(&gloo::CudaShared::getMutex(), original);
}

}  // namespace
}  // namespace regloo::test
