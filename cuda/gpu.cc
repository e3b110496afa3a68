#include "cuda/gpu.h"

#include <algorithm>
#include <bit>
#include <map>

#include "cuda/housekeeper.h"
#include "cuda/nic_memory.h"
#include "gloo/common/logging.h"
#include "kernels/gpu_job.h"

namespace regloo::cuda {

extern const char kKernelImage[];

namespace {

// Below this the driver makes a plain copy to the GPU with the compute engine. Processes that share
// a GPU take turns on that, at over 100 microseconds each.
constexpr size_t kLeastCopyEngineBytes = size_t{32} << 10;
// So many blocks of a turn run on a multiprocessor at once.
constexpr unsigned kTurnBlocksOnProcessor = 3;

unsigned blocksFor(size_t bytes) {
  constexpr size_t kBlockBytes = GpuJob::kThreadsInBlock * GpuJob::kBytesForThread;
  return static_cast<unsigned>(std::min<size_t>(bytes / kBlockBytes + 1, INT32_MAX));
}

void launch(CUfunction kernel, const void* argument, unsigned blocks, CUstream stream) {
  void* arguments = const_cast<void*>(argument);
  driver().cuLaunchKernel(kernel, blocks, 1, 1, GpuJob::kThreadsInBlock, 1, 1, 0, stream,
                          &arguments, nullptr);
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

GpuJob copyJob(char* destination, const char* source, size_t bytes, GpuJob::Kind kind) {
  return {.kind = kind,
          .result = {destination},
          .count = bytes,
          .bytes = bytes,
          .sourceCount = 1,
          .sources = {{source}}};
}

GpuJob combineJob(Arithmetic arithmetic, FoldResult result, std::span<const FoldSource> sources,
                  size_t count) {
  GLOO_ENFORCE_LE(sources.size(), GpuJob::kMostSources);
  GpuJob job{.arithmetic = arithmetic,
             .result = result,
             .count = count,
             .bytes = count * gloo::sizeOf(arithmetic.type),
             .sourceCount = static_cast<int>(sources.size())};
  std::ranges::copy(sources, job.sources);
  return job;
}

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
  housekeeper::start();
  CUdevice device = 0;
  cuda.cuDeviceGet(&device, ordinal);
  cuda.cuDevicePrimaryCtxRetain(&context_, device);
  const Scope scope(*this);
  CUmodule module = nullptr;
  cuda.cuModuleLoadData(&module, kKernelImage);
  cuda.cuModuleGetFunction(&pairwiseKernel_, module, GpuJob::kPairwiseKernel);
  cuda.cuModuleGetFunction(&foldKernel_, module, GpuJob::kFoldKernel);
  cuda.cuModuleGetFunction(&stridedKernel_, module, StridedCopy::kKernel);
  cuda.cuModuleGetFunction(&turnKernel_, module, GpuTurn::kKernel);
  int processors = 0;
  cuda.cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  turnBlocks_ = kTurnBlocksOnProcessor * processors;
  int urgent = 0;  // Other ranks wait for this work, so it goes ahead of the caller's.
  cuda.cuCtxGetStreamPriorityRange(nullptr, &urgent);
  for (CUstream& stream : streams_) {
    cuda.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, urgent);
  }
}

Gpu::~Gpu() = default;

// A failure here shows in the call that follows.
Gpu::Scope::Scope(CUcontext context)
    : entered_(driver().cuCtxPushCurrent.attempt(context) == CUDA_SUCCESS) {
  driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the driver.
Gpu::Scope::~Scope() {
  driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_);
  if (entered_) {
    driver().cuCtxPopCurrent.attempt(nullptr);
  }
}

void Gpu::queue(const GpuJob& job, CUstream stream) const {
  char* const to = job.result.data;
  const char* const from = job.sources[0].data;
  if (job.kind == GpuJob::Kind::CopyIn && job.bytes >= 2 && job.bytes < kLeastCopyEngineBytes) {
    copyAsTwoRows(to, from, job.bytes / 2, stream);
    if (job.bytes % 2 != 0) {
      copyAsTwoRows(to + job.bytes - 2, from + job.bytes - 2, 1, stream);
    }
  } else if (job.kind == GpuJob::Kind::Copy || job.kind == GpuJob::Kind::CopyIn) {
    driver().cuMemcpyAsync(addressOf(to), addressOf(from), job.bytes, stream);
  } else {
    launch(job.needsFoldKernel() ? foldKernel_ : pairwiseKernel_, &job, blocksFor(job.bytes),
           stream);
  }
}

void Gpu::queue(const StridedCopy& copy, CUstream stream) const {
  launch(stridedKernel_, &copy, blocksFor(copy.elements * copy.elementSize), stream);
}

void Gpu::queue(const GpuTurn& turn, size_t bytes, CUstream stream) const {
  launch(turnKernel_, &turn,
         std::min(blocksFor(bytes), turn.last ? GpuMailbox::kShares : turnBlocks_), stream);
}

void Gpu::run(const GpuJob& job) const {
  const Scope scope(*this);
  queue(job, streams_[kInward]);
  driver().cuStreamSynchronize(streams_[kInward]);
}

}  // namespace regloo::cuda
