#include "cuda/services.h"

#include "cuda/nic_memory.h"
#include "cuda/pointers.h"
#include "cuda/region.h"
#include "os/shared_library.h"

namespace regloo {
namespace {

/// Null unless the process has loaded the driver. Unlike `driver`, it initialises nothing.
template <typename Function>
Function findIfLoaded(const char* name) {
  Function function = nullptr;
  if (SharedLibrary::isLoaded(cuda::kDriverFile)) {
    SharedLibrary(cuda::kDriverFile, "").findOptional(name, function);
  }
  return function;
}
#define REGLOO_IF_LOADED(function) findIfLoaded<decltype(&::function)>(REGLOO_SYMBOL(function))

bool firstGpuIsActive() {
  const auto getState = REGLOO_IF_LOADED(cuDevicePrimaryCtxGetState);
  unsigned flags = 0;
  int active = 0;
  return getState != nullptr && getState(0, &flags, &active) == CUDA_SUCCESS && active != 0;
}

}  // namespace

void reduceOnGpu(gloo::DataType type, gloo::Op op, void* out, const void* left, const void* right,
                 size_t bytes, CUstream_st* stream) {
  for (const void* const pointer : {static_cast<const void*>(out), left, right}) {
    if (cuda::Allocation::holding(pointer).memoryType != CU_MEMORYTYPE_HOST) {
      cuda::BufferCheck(gloo::sizeOf(type)).add("the operand", pointer, bytes);
    }
  }
  const std::array sources{FoldSource{static_cast<const char*>(left)},
                           FoldSource{static_cast<const char*>(right)}};
  const cuda::Gpu& gpu = cuda::gpuOf(stream, out);
  const cuda::Gpu::Scope scope(cuda::CallerStream(gpu, stream).context());
  gpu.queue(
      cuda::combineJob({type, op}, {static_cast<char*>(out)}, sources, bytes / gloo::sizeOf(type)),
      stream);
}

std::shared_ptr<void> allocateOnGpu(size_t bytes, CUstream_st* stream) {
  const cuda::Gpu& gpu = cuda::gpuOf(stream, nullptr);
  std::shared_ptr<cuda::Region> region = cuda::Region::make(gpu, bytes);
  char* const data = region->data();
  const cuda::Gpu::Scope scope(gpu);
  CUstream own = gpu.stream(cuda::Gpu::kInward);
  cuda::driver().cuMemsetD8Async(cuda::addressOf(data), 0, bytes, own);
  cuda::driver().cuStreamSynchronize(own);
  return {data, [&gpu, region = std::move(region)](void* /*data*/) mutable {
            // Unlike cudaFree, unmapping does not wait for the work that uses the memory.
            const cuda::Gpu::Scope freeing(gpu);
            cuda::driver().cuCtxSynchronize.attempt();
            region.reset();
          }};
}

static CUcontext contextOf(const void* neighbour, CUstream_st* stream) {
  return cuda::CallerStream(cuda::gpuOf(stream, neighbour), stream).context();
}

void copyOnGpu(const StridedCopy& copy, CUstream_st* stream) {
  const cuda::Gpu::Scope scope(contextOf(copy.array, stream));
  cuda::gpuOf(stream, copy.array).queue(copy, stream);
}

std::shared_ptr<void> scratchOnGpu(size_t bytes, const void* neighbour, CUstream_st* stream) {
  CUcontext context = contextOf(neighbour, stream);
  const cuda::Gpu::Scope scope(context);
  CUdeviceptr address = 0;
  cuda::driver().cuMemAllocAsync(&address, bytes, stream);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<void*>(address), [=](void* /*data*/) {
            const cuda::Gpu::Scope freeing(context);
            cuda::driver().cuMemFreeAsync.attempt(address, stream);
          }};
}

void synchronizeStream(const void* neighbour, CUstream_st* stream) {
  const cuda::Gpu::Scope scope(contextOf(neighbour, stream));
  cuda::driver().cuStreamSynchronize(stream);
}

bool isCapturing(CUstream_st* stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  // The default stream never is, and may have no context on this thread.
  return stream != nullptr &&
         cuda::driver().cuStreamIsCapturing.attempt(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool isGpuPointer(const void* pointer) {
  static std::atomic<decltype(&::cuPointerGetAttributes)> query = nullptr;
  static std::atomic<uint64_t> loadsSeen = 0;
  if (query == nullptr) {
    if (const uint64_t loads = SharedLibrary::loadCount(); loadsSeen != loads) {
      query = REGLOO_IF_LOADED(cuPointerGetAttributes);
      loadsSeen = loads;
    }
  }
  unsigned type = 0;
  unsigned managed = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, attributes.size()> values{&type, &managed};
  return query != nullptr &&
         query.load()(attributes.size(), attributes.data(), values.data(),
                      cuda::addressOf(pointer)) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE && managed == 0;
}

gloo::transport::GpuMemory* memoryForNics() try {
  return &cuda::gpuOf(nullptr, nullptr).nicMemory();
} catch (const gloo::Exception&) {
  return nullptr;
}

void withoutStrayContext(const std::function<void()>& action) {
  const bool hadOne = firstGpuIsActive() || !currentGpuBusId().empty();
  action();
  if (!hadOne && firstGpuIsActive() && !currentGpuBusId().empty()) {
    if (const auto leave = REGLOO_IF_LOADED(cuCtxSetCurrent)) {
      leave(nullptr);
    }
    if (const auto reset = REGLOO_IF_LOADED(cuDevicePrimaryCtxReset)) {
      reset(0);
    }
  }
}

std::string currentGpuBusId() {
  const auto getContext = REGLOO_IF_LOADED(cuCtxGetCurrent);
  CUcontext context = nullptr;
  if (getContext == nullptr || getContext(&context) != CUDA_SUCCESS || context == nullptr) {
    return "";
  }
  const auto getDevice = REGLOO_IF_LOADED(cuCtxGetDevice);
  const auto getBusId = REGLOO_IF_LOADED(cuDeviceGetPCIBusId);
  CUdevice device = 0;
  std::array<char, 32> busId{};
  const bool found = getDevice != nullptr && getBusId != nullptr &&
                     getDevice(&device) == CUDA_SUCCESS &&
                     getBusId(busId.data(), busId.size(), device) == CUDA_SUCCESS;
  return found ? busId.data() : "";
}

}  // namespace regloo
