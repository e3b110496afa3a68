#include "tests/cuda/gpus.h"

#include <dlfcn.h>

#include <bit>

#include "cuda/queues/mailbox.h"
#include "engine/pack/payload.h"
#include "gloo/transport/tcp/device.h"
#include "kernels/combiner.h"
#include "tests/cuda/simulated_driver.h"
#include "tests/engine/devices.h"
#include "tests/support/hosts.h"

namespace regloo::test {
namespace {

/// A function that the library itself does not use.
#define REGLOO_DRIVER(function)                                                           \
  cuda::Function<decltype(::function)> {                                                  \
#function, reinterpret_cast < decltype(&::function)>                                  \
                   (::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), REGLOO_SYMBOL(function))) \
  }

cuda::Gpu& gpu() {
  return cuda::Gpu::withOrdinal(0);
}

cuda::Driver& uncounted() {
  static cuda::Driver functions = cuda::driver();
  return functions;
}

void runOnHost(const GpuJob& job) {
  if (job.kind == GpuJob::Kind::Combine && job.sourceCount > 1) {
    HostCombiner combiner;
    combiner.prepare(job.arithmetic, sizeOf(job.arithmetic.type));
    combiner.combine(DefaultFloatingPointMode(), job.result,
                     {job.sources, static_cast<size_t>(job.sourceCount)}, job.count);
    return;
  }
  std::memmove(job.result.data, job.sources[0].data, job.bytes);
  if (job.kind == GpuJob::Kind::Round) {
    quantise({job.arithmetic.type, job.compression}, job.result.data, job.bytes, job.residual);
  }
}

constexpr CUmemLocation kOnGpu{CU_MEM_LOCATION_TYPE_DEVICE, 0};
constexpr size_t kGpuPageBytes = size_t{2} << 20;

CUmemGenericAllocationHandle createMemory(size_t bytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = kOnGpu;
  CUmemGenericAllocationHandle handle = 0;
  uncounted().cuMemCreate(&handle, bytes, &properties, 0);
  return handle;
}

size_t inWholePages(size_t bytes) {
  return (bytes / kGpuPageBytes + 1) * kGpuPageBytes;
}

CUdeviceptr mapPages(size_t bytes) {
  CUdeviceptr address = 0;
  uncounted().cuMemAddressReserve(&address, bytes, 0, 0, 0);
  for (size_t at = 0; at < bytes; at += kGpuPageBytes) {
    const CUmemGenericAllocationHandle page = createMemory(kGpuPageBytes);
    uncounted().cuMemMap(address + at, kGpuPageBytes, 0, page, 0);
    uncounted().cuMemRelease(page);
  }
  const CUmemAccessDesc access{kOnGpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  uncounted().cuMemSetAccess(address, bytes, &access, 1);
  return address;
}

void countCalls() {
  uncounted();
  auto& functions = const_cast<cuda::Driver&>(cuda::driver());
  functions.cuMemImportFromShareableHandle.attempt = [](auto* handle, auto... source) {
    driverCalls().imported++;
    if (driverCalls().importsZeros) {
      *handle = createMemory(kMappedPoolBytes);
      return CUDA_SUCCESS;
    }
    return uncounted().cuMemImportFromShareableHandle.attempt(handle, source...);
  };
  functions.cuMemMap.attempt = [](CUdeviceptr address, size_t size, auto... rest) {
    driverCalls().mappedBytes += size;
    return uncounted().cuMemMap.attempt(address, size, rest...);
  };
  functions.cuMemUnmap.attempt = [](CUdeviceptr address, size_t size) {
    driverCalls().mappedBytes -= size;
    return uncounted().cuMemUnmap.attempt(address, size);
  };
  functions.cuMemcpyAsync.attempt = [](CUdeviceptr to, CUdeviceptr from, size_t size, CUstream on) {
    if (on == gpu().stream(cuda::Gpu::kOutward)) {
      driverCalls().stagedBytes += size;
    }
    return uncounted().cuMemcpyAsync.attempt(to, from, size, on);
  };
  functions.cuMemHostAlloc.attempt = [](void** address, size_t size, unsigned flags) {
    driverCalls().pinnedBytes += size;
    return uncounted().cuMemHostAlloc.attempt(address, size, flags);
  };
  functions.cuMemHostRegister.attempt = [](void* address, size_t size, unsigned flags) {
    driverCalls().pinnedHeapBytes += size;
    return uncounted().cuMemHostRegister.attempt(address, size, flags);
  };
}

char* allocatePinned(size_t bytes) {
  const cuda::Gpu::Scope scope(gpu());
  void* memory = nullptr;
  uncounted().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  return static_cast<char*>(memory);
}

cuda::FreeList<char>::Lease takePinned(size_t bytes) {
  static auto& shelves = *new std::array<cuda::FreeList<char>, 64>;
  const size_t size = std::bit_ceil(bytes);
  return shelves[std::countr_zero(size)].take([&] { return allocatePinned(size); });
}

bool hasGpu() {
  static const bool kHas = Processes(1, [](int) {
                             try {
                               cuda::driver();
                             } catch (const gloo::InvalidOperationException&) {
                               ::_exit(1);
                             }
                           }).wait(0) == 0;
  return kHas;
}

}  // namespace

void useHardware(Hardware hardware) {
  if (hardware == Hardware::Simulated) {
    void* const library = ::dlopen(SIMULATED_DRIVER, RTLD_NOW);
    ASSERT_NE(library, nullptr) << ::dlerror();
    reinterpret_cast<decltype(&simulateKernelWith)>(::dlsym(library, "simulateKernelWith"))(
        runOnHost);
  }
  countCalls();
}

DriverCalls& driverCalls() {
  static DriverCalls calls;
  return calls;
}

void GpuTest::SetUp() {
  if (real() && !hasGpu()) {
    GTEST_SKIP() << "this needs an NVIDIA GPU and its driver";
  }
}

RankBody GpuTest::onGpu(RankBody body) const {
  return [hardware = GetParam(), body = std::move(body)](const Context& context) {
    useHardware(hardware);
    body(context);
  };
}

void GpuTest::runOnHosts(const std::vector<int>& places, RankBody body) const {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(std::ranges::max(places) + 1);
  const auto prepare = [&](int rank) {
    hosts.enter(places[rank]);
    return gloo::transport::tcp::CreateDevice(Hosts::address(places[rank]).c_str());
  };
  runOn(static_cast<int>(places.size()), prepare, onGpu(std::move(body)));
}

TestStream::TestStream() : gate_(new (allocatePinned(sizeof *gate_)) std::atomic<uint32_t>(0)) {
  const cuda::Gpu::Scope scope(gpu());
  cuda::driver().cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, 0);
}

void TestStream::hold() {
  const cuda::Gpu::Scope scope(gpu());
  cuda::queueFlags(stream_, cuda::awaiting(*reinterpret_cast<uint32_t*>(gate_), ++holds_));
}

void TestStream::synchronize() const {
  const cuda::Gpu::Scope scope(gpu());
  cuda::driver().cuStreamSynchronize(stream_);
}

CUstream makeGreenStream() {
  CUstream stream = nullptr;
#if CUDA_VERSION >= 12050
  const cuda::Gpu::Scope scope(gpu());
  CUdevResource all{};
  REGLOO_DRIVER(cuDeviceGetDevResource)(0, &all, CU_DEV_RESOURCE_TYPE_SM);
  CUdevResource part{};
  unsigned parts = 1;
  REGLOO_DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &all, nullptr, 0, 8);
  CUdevResourceDesc description = nullptr;
  REGLOO_DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1);
  CUgreenCtx context = nullptr;
  REGLOO_DRIVER(cuGreenCtxCreate)(&context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  REGLOO_DRIVER(cuGreenCtxStreamCreate)(&stream, context, CU_STREAM_NON_BLOCKING, 0);
#endif
  return stream;
}

TestGraph::TestGraph(const TestStream& stream, const std::function<void()>& queueWork)
    : stream_(stream.get()) {
  const cuda::Gpu::Scope scope(gpu());
  REGLOO_DRIVER(cuStreamBeginCapture)(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
  queueWork();
  CUgraph graph = nullptr;
  REGLOO_DRIVER(cuStreamEndCapture)(stream_, &graph);
  REGLOO_DRIVER(cuGraphInstantiateWithFlags)(&instance_, graph, 0);
  REGLOO_DRIVER(cuGraphDestroy)(graph);
}

TestGraph::~TestGraph() {
  const cuda::Gpu::Scope scope(gpu());
  cuda::driver().cuStreamSynchronize.attempt(stream_);
  REGLOO_DRIVER(cuGraphExecDestroy).attempt(instance_);
}

void TestGraph::replay() const {
  const cuda::Gpu::Scope scope(gpu());
  REGLOO_DRIVER(cuGraphLaunch)(instance_, stream_);
}

GpuBuffer::GpuBuffer(size_t bytes, CUstream stream, From from)
    : bytes_(bytes), stream_(stream), from_(from), host_(takePinned(bytes)) {
  const cuda::Gpu::Scope scope(gpu());
  CUdeviceptr address = 0;
  if (from == From::Pool) {
    REGLOO_DRIVER(cuMemAllocAsync)(&address, bytes, stream);
  } else if (from == From::Pages) {
    address = mapPages(inWholePages(bytes));
  } else {
    cuda::driver().cuMemAlloc(&address, bytes);
  }
  data_ = reinterpret_cast<char*>(address);
}

GpuBuffer::GpuBuffer(gloo::Context& context, size_t bytes, CUstream stream)
    : bytes_(bytes),
      stream_(stream),
      shared_(context.allocate<char>(bytes, stream)),
      data_(shared_.data()),
      host_(takePinned(bytes)) {}

GpuBuffer::~GpuBuffer() {
  const cuda::Gpu::Scope scope(gpu());
  cuda::driver().cuStreamSynchronize.attempt(stream_);
  if (from_ == From::Pages) {
    uncounted().cuMemUnmap.attempt(cuda::addressOf(data_), inWholePages(bytes_));
    uncounted().cuMemAddressFree.attempt(cuda::addressOf(data_), inWholePages(bytes_));
  } else if (shared_.empty()) {
    cuda::driver().cuMemFree.attempt(cuda::addressOf(data_));
  }
}

void GpuBuffer::copy(char* to, const char* from) const {
  const cuda::Gpu::Scope scope(gpu());
  gpu().queue(cuda::copyJob(to, from, bytes_), stream_);
}

std::vector<char> GpuBuffer::contents() const {
  copy(host_.get(), data_);
  const cuda::Gpu::Scope scope(gpu());
  cuda::driver().cuStreamSynchronize(stream_);
  return {host_.get(), host_.get() + bytes_};
}

std::vector<uint32_t> terms(int rank, size_t count, uint32_t salt) {
  std::vector<uint32_t> values(count);
  for (size_t index = 0; index < count; index++) {
    values[index] = static_cast<uint32_t>((index + salt + 1) * 2654435761U) >> rank;
  }
  return values;
}

std::vector<uint32_t> totals(int size, size_t count, uint32_t salt) {
  std::vector<uint32_t> sums(count);
  for (int rank = 0; rank < size; rank++) {
    std::ranges::transform(sums, terms(rank, count, salt), sums.begin(), std::plus());
  }
  return sums;
}

void expectRightSum(gloo::Context& context, GpuBuffer& buffer, size_t count, uint32_t salt) {
  std::vector<uint32_t> values = buffer.read<uint32_t>();
  const auto first = static_cast<ptrdiff_t>(values.size() - count);
  std::ranges::copy(terms(context.rank, count, salt), values.begin() + first);
  buffer.write(values);
  context.allreduce(buffer.as<uint32_t>() + first, count, gloo::Op::Sum, buffer.stream());
  std::ranges::copy(totals(context.size, count, salt), values.begin() + first);
  EXPECT_TRUE(buffer.read<uint32_t>() == values) << count << " elements from " << first;
}

}  // namespace regloo::test
