#include "cuda/gpu.h"

#include <algorithm>
#include <bit>
#include <map>

#include "common/errors.h"
#include "cuda/nic_memory.h"
#include "kernels/gpu_job.h"

namespace regloo::cuda {

extern const char kKernelImage[];

namespace {

// Below this the driver makes a plain copy to the GPU with the compute engine. Processes that share
// a GPU take turns on that, at over 100 microseconds each.
constexpr size_t kLeastCopyEngineBytes = size_t{32} << 10;
constexpr size_t kLeastScratchBytes = size_t{2} << 20;

void launch(CUfunction kernel, GpuJob& job, CUstream stream) {
  constexpr size_t kBlockBytes = GpuJob::kThreadsInBlock * GpuJob::kBytesForThread;
  const auto blocks =
      static_cast<unsigned>(std::min<size_t>(job.bytes / kBlockBytes + 1, INT32_MAX));
  void* argument = &job;
  driver().cuLaunchKernel(kernel, blocks, 1, 1, GpuJob::kThreadsInBlock, 1, 1, 0, stream, &argument,
                          nullptr);
}

// A copy of two rows goes to a copy engine, however small it is.
void copyAsTwoRows(char* destination, const char* source, size_t rowBytes, CUstream stream) {
  CUDA_MEMCPY2D rows{};
  rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  rows.srcDevice = addressOf(source);
  rows.dstDevice = addressOf(destination);
  rows.WidthInBytes = rows.srcPitch = rows.dstPitch = rowBytes;
  rows.Height = 2;
  driver().cuMemcpy2DAsync(&rows, stream);
}

}  // namespace

Gpu& Gpu::withOrdinal(int ordinal) {
  // Never destroyed: the driver may shut down first, and engines' threads may outlive `main`.
  static auto& gpus = *new std::map<int, std::unique_ptr<Gpu>>;
  static std::mutex mutex;
  const std::lock_guard guard(mutex);
  std::unique_ptr<Gpu>& gpu = gpus[ordinal];
  if (!gpu) {
    gpu.reset(new Gpu(ordinal));
  }
  return *gpu;
}

Gpu::Gpu(int ordinal) : ordinal_(ordinal), nicMemory_(std::make_unique<NicMemory>(*this)) {
  const Driver& cuda = driver();
  CUdevice device = 0;
  cuda.cuDeviceGet(&device, ordinal);
  cuda.cuDevicePrimaryCtxRetain(&context_, device);
  const Scope scope(*this);
  CUmodule module = nullptr;
  cuda.cuModuleLoadData(&module, kKernelImage);
  cuda.cuModuleGetFunction(&pairwiseKernel_, module, GpuJob::kPairwiseKernel);
  cuda.cuModuleGetFunction(&foldKernel_, module, GpuJob::kFoldKernel);
  int urgent = 0;  // Other ranks wait for this work, so it goes ahead of the caller's.
  cuda.cuCtxGetStreamPriorityRange(nullptr, &urgent);
  cuda.cuStreamCreateWithPriority(&outward_, CU_STREAM_NON_BLOCKING, urgent);
  cuda.cuStreamCreateWithPriority(&inward_, CU_STREAM_NON_BLOCKING, urgent);
}

Gpu::~Gpu() = default;

// A failure here shows in the call that follows.
Gpu::Scope::Scope(CUcontext context)
    : entered_(driver().cuCtxPushCurrent.attempt(context) == CUDA_SUCCESS) {
  driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_);
}

Gpu::Scope::~Scope() {
  driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_);
  if (entered_) {
    driver().cuCtxPopCurrent.attempt(nullptr);
  }
}

void Gpu::copy(char* destination, const char* source, size_t bytes, CUstream stream) const {
  const Scope scope(*this);
  driver().cuMemcpyAsync(addressOf(destination), addressOf(source), bytes, stream);
}

void Gpu::copyIn(char* destination, const char* source, size_t bytes) const {
  if (bytes < 2 || bytes >= kLeastCopyEngineBytes) {
    return copy(destination, source, bytes, inward_);
  }
  const Scope scope(*this);
  copyAsTwoRows(destination, source, bytes / 2, inward_);
  if (bytes % 2 != 0) {
    copyAsTwoRows(destination + bytes - 2, source + bytes - 2, 1, inward_);
  }
}

void Gpu::combine(Arithmetic arithmetic, FoldResult result, std::span<const FoldSource> sources,
                  size_t count, CUstream stream) const {
  if (sources.size() > GpuJob::kMostSources) {
    throwBadArgument(gloo::MakeString("The algorithm combines the data of ", sources.size(),
                                      " ranks at once, but a GPU takes at most ",
                                      GpuJob::kMostSources, ". Let the library choose one."));
  }
  GpuJob job{arithmetic,
             result,
             count,
             count * gloo::sizeOf(arithmetic.type),
             static_cast<int>(sources.size()),
             {}};
  std::ranges::copy(sources, job.sources);
  const Scope scope(*this);
  launch(needsFold(arithmetic, sources.size()) ? foldKernel_ : pairwiseKernel_, job, stream);
}

FreeList<CUevent_st>::Lease Gpu::takeEvent() {
  return events_.take([&] {
    const Scope scope(*this);
    CUevent event = nullptr;
    driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    return event;
  });
}

FreeList<char>::Lease Gpu::takeScratch(size_t bytes) {
  const size_t size = std::bit_ceil(std::max(bytes, kLeastScratchBytes));
  return scratch_[std::countr_zero(size)].take([&] {
    const Scope scope(*this);
    CUdeviceptr memory = 0;
    driver().cuMemAlloc(&memory, size);
    return reinterpret_cast<char*>(memory);
  });
}

}  // namespace regloo::cuda
