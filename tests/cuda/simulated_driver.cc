// A libcuda.so.1 for machines without a GPU, strict where a GPU is. The host cannot touch its
// memory, a stray address is a lasting error, queued work is done later on another thread, and
// freeing memory blocks every other call until all streams have drained.

#include "tests/cuda/simulated_driver.h"

#include <cuda.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

/// One that returns false holds up the rest of its stream, and is tried again.
using Job = std::function<bool()>;

struct CUuserObject_st {
  std::shared_ptr<void> object;
};
struct CUgraph_st {
  std::vector<Job> jobs;
  std::vector<std::shared_ptr<void>> objects;
};
struct CUstream_st {
  std::deque<Job> jobs;
  std::unique_ptr<CUgraph_st> capture;
};

namespace {

using regloo::GpuJob;
using regloo::GpuMailbox;
using regloo::GpuTurn;

constexpr size_t kPageBytes = size_t{2} << 20;

enum class Kind : uint8_t { Own, Pooled, Mapped, Pinned };

struct Block {
  Kind kind;
  char* bytes;
  size_t size;
  int file;
};

struct Gpu {
  std::mutex calls;  // Held for the whole of a call, and taken before `mutex`.
  std::mutex mutex;
  std::condition_variable changed;
  std::map<CUdeviceptr, Block> blocks;
  std::list<CUstream_st> streams{1};  // The first is the default one.
  void (*kernel)(const GpuJob&) = nullptr;
  CUresult error = CUDA_SUCCESS;
  bool started = false;
  std::atomic<bool> active = false;
};
Gpu& gpu = *new Gpu;
thread_local int contexts = 0;

template <typename Action>
CUresult inContext(Action action) {
  const std::lock_guard call(gpu.calls);
  const std::lock_guard guard(gpu.mutex);
  if (contexts == 0) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  if (gpu.error != CUDA_SUCCESS) {
    return gpu.error;
  }
  if constexpr (std::is_void_v<decltype(action())>) {
    action();
    return gpu.error;
  } else {
    return action();
  }
}

[[noreturn]] void runStreams() {
  std::minstd_rand chance;  // Streams get on at different paces.
  for (std::unique_lock lock(gpu.mutex);;) {
    bool moved = false;
    bool anyLeft = false;
    for (CUstream_st& stream : gpu.streams) {
      if (!stream.jobs.empty() && gpu.error == CUDA_SUCCESS) {
        anyLeft = true;
        if (chance() % 4 != 0 && stream.jobs.front()()) {
          stream.jobs.pop_front();
          moved = true;
        }
      }
    }
    gpu.changed.notify_all();
    if (!anyLeft) {
      gpu.changed.wait(lock);
    } else if (!moved) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      lock.lock();
    }
  }
}

/// Needs `gpu.mutex`.
template <typename Drained>
void await(Drained drained) {
  std::unique_lock lock(gpu.mutex, std::adopt_lock);
  gpu.changed.wait(lock, [&] { return gpu.error != CUDA_SUCCESS || drained(); });
  lock.release();
}

void awaitAllStreams() {
  await([] {
    return std::ranges::all_of(gpu.streams, [](auto& stream) { return stream.jobs.empty(); });
  });
}

std::pair<const CUdeviceptr, Block>* find(CUdeviceptr address, size_t size) {
  const auto after = gpu.blocks.upper_bound(address);
  auto* const entry = after != gpu.blocks.begin() ? &*std::prev(after) : nullptr;
  return entry != nullptr && address + size <= entry->first + entry->second.size ? entry : nullptr;
}

char* reach(CUdeviceptr address, size_t size) {
  const auto* const entry = find(address, size);
  if (entry == nullptr) {
    gpu.error = CUDA_ERROR_ILLEGAL_ADDRESS;
    return nullptr;
  }
  return entry->second.bytes + (address - entry->first);
}

int makeFile(size_t size) {
  const int file = ::memfd_create("gpu", MFD_CLOEXEC);
  if (::ftruncate(file, size) != 0) {
    gpu.error = CUDA_ERROR_OUT_OF_MEMORY;
  }
  return file;
}

char* mapFile(int file, size_t size) {
  return static_cast<char*>(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
}

// Addresses are never used again, and share no page with the host's.
CUdeviceptr reserve(size_t size) {
  const auto start =
      reinterpret_cast<CUdeviceptr>(::mmap(nullptr, size + 2 * kPageBytes, PROT_NONE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  return (start / kPageBytes + 1) * kPageBytes;
}

CUdeviceptr addBlock(Kind kind, size_t size) {
  const int file = makeFile(size);
  char* const bytes = mapFile(file, size);
  const CUdeviceptr address =
      kind == Kind::Pinned ? reinterpret_cast<CUdeviceptr>(bytes) : reserve(size);
  if (kind != Kind::Pinned) {
    std::ignore =
        ::mmap(reinterpret_cast<void*>(address), size, PROT_NONE, MAP_SHARED | MAP_FIXED, file, 0);
  }
  gpu.blocks[address] = {kind, bytes, size, file};
  return address;
}

void removeBlock(CUdeviceptr address) {
  const Block block = gpu.blocks.extract(address).mapped();
  ::munmap(block.bytes, block.size);
  std::ignore = ::mmap(reinterpret_cast<void*>(address), block.size, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  ::close(block.file);
}

CUstream_st& streamOf(CUstream stream) {
  return stream != nullptr ? *stream : gpu.streams.front();
}

CUresult enqueue(CUstream stream, Job job) {
  return inContext([&] {
    if (CUgraph_st* const graph = streamOf(stream).capture.get()) {
      graph->jobs.push_back(std::move(job));
    } else {
      streamOf(stream).jobs.push_back(std::move(job));
      gpu.changed.notify_all();
    }
  });
}

std::atomic_ref<uint32_t> flagAt(CUdeviceptr address) {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(reach(address, sizeof(uint32_t))));
}

void run(GpuJob job) {
  const auto translate = [&](auto& operand) {
    const size_t bytes = job.arithmetic.wide && operand.partial != 0
                             ? job.count * gloo::detail::wideSizeOf(job.arithmetic.type)
                             : job.bytes;
    operand.data = reach(reinterpret_cast<CUdeviceptr>(operand.data), bytes);
  };
  translate(job.result);
  std::for_each_n(job.sources, job.sourceCount, translate);
  if (job.residual != nullptr) {
    job.residual =
        reinterpret_cast<float*>(reach(reinterpret_cast<CUdeviceptr>(job.residual), job.bytes));
  }
  if (gpu.error == CUDA_SUCCESS) {
    gpu.kernel(job);
  }
}

bool take(const GpuTurn& turn) {
  GpuMailbox& mailbox = *turn.mailbox;
  const uint32_t opened = std::atomic_ref(mailbox.opened);
  if (opened == GpuMailbox::kAllTurns) {
    const bool isReal = turn.type >= gloo::DataType::Float16;
    if (turn.last && mailbox.batch.ending == regloo::GpuBatch::kFailed && isReal &&
        turn.outputBytes > 0) {
      std::memset(reach(reinterpret_cast<CUdeviceptr>(turn.output), turn.outputBytes), 0xff,
                  turn.outputBytes);
    }
    return true;
  }
  if (!turn.last || mailbox.sharesDone[0] < opened) {
    for (size_t at = 0; at < mailbox.batch.size;) {
      GpuJob job;
      std::memcpy(static_cast<void*>(&job), mailbox.batch.jobs + at, offsetof(GpuJob, sources));
      std::memcpy(static_cast<void*>(&job), mailbox.batch.jobs + at, job.packedBytes());
      at += job.packedBytes();
      run(job);
    }
    for (uint32_t share = 0; turn.last && share < GpuMailbox::kShares; share++) {
      std::atomic_ref(mailbox.sharesDone[share]) = opened;
    }
  }
  return !turn.last;
}

template <typename T, typename Value>
CUresult give(T* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

auto* const kContext = reinterpret_cast<CUcontext>(&gpu);
auto* const kTurnKernel = reinterpret_cast<CUfunction>(&gpu);

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
// NOLINTBEGIN(performance-no-int-to-ptr)
extern "C" {

void simulateKernelWith(void (*kernel)(const GpuJob& job)) {
  gpu.kernel = kernel;
}

CUresult cuInit(unsigned) {
  const std::lock_guard guard(gpu.mutex);
  if (!std::exchange(gpu.started, true)) {
    std::thread(runStreams).detach();
  }
  return CUDA_SUCCESS;
}
CUresult cuGetErrorName(CUresult result, const char** name) {
  return give(name, result == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "OTHER");
}
CUresult cuGetErrorString(CUresult, const char** text) {
  return give(text, "simulated");
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ordinal == 0 ? give(device, 0) : CUDA_ERROR_INVALID_DEVICE;
}
// It supports GPUDirect RDMA and dmabuf, and a NIC's writes must be flushed.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  return give(value, attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ||
                         attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED ||
                         attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED ||
                         attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS);
}
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget,
                                    CUflushGPUDirectRDMAWritesScope) {
  return inContext([] {});
}
CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice) {
  std::snprintf(text, size, "0000:ff:00.0");
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) {
  return give(active, gpu.active.load());
}
CUresult cuDevicePrimaryCtxReset(CUdevice) {
  return give(&gpu.active, false);
}
CUresult cuCtxSetCurrent(CUcontext context) {
  return give(&contexts, context != nullptr);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  gpu.active = true;
  return give(context, kContext);
}
CUresult cuCtxPushCurrent(CUcontext) {
  return give(&contexts, contexts + 1);
}
CUresult cuCtxPopCurrent(CUcontext*) {
  return give(&contexts, contexts - 1);
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, contexts > 0 ? kContext : nullptr);
}
CUresult cuCtxGetDevice(CUdevice* device) {
  return inContext([&] { *device = 0; });
}
CUresult cuCtxGetStreamPriorityRange(int*, int* greatest) {
  return inContext([&] { *greatest = -1; });
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) {
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return inContext([&] { *address = addBlock(Kind::Own, size); });
}
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream) {
  return inContext([&] { *address = addBlock(Kind::Pooled, size); });
}
CUresult cuMemHostAlloc(void** address, size_t size, unsigned) {
  return inContext([&] { *address = reinterpret_cast<void*>(addBlock(Kind::Pinned, size)); });
}
// The GPU keeps these very pages, whatever is mapped at their address later.
CUresult cuMemHostRegister(void* address, size_t size, unsigned) {
  return inContext([&] {
    auto* const pages = static_cast<char*>(::mremap(address, 0, size, MREMAP_MAYMOVE));
    gpu.blocks[reinterpret_cast<CUdeviceptr>(address)] = {Kind::Pinned, pages, size, -1};
  });
}
CUresult cuMemGetHandleForAddressRange(void* file, CUdeviceptr address, size_t,
                                       CUmemRangeHandleType, unsigned long long) {
  return inContext([&] { *static_cast<int*>(file) = ::dup(gpu.blocks.at(address).file); });
}
CUresult cuMemFree(CUdeviceptr address) {
  return inContext([&] {
    awaitAllStreams();
    removeBlock(address);
  });
}
CUresult cuCtxSynchronize() {
  return inContext(awaitAllStreams);
}

// A handle is a descriptor.
CUresult cuMemGetAllocationGranularity(size_t* size, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return give(size, kPageBytes);
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp*,
                     unsigned long long) {
  return inContext([&] { *handle = makeFile(size); });
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return inContext([&] { ::close(static_cast<int>(handle)); });
}
CUresult cuMemExportToShareableHandle(void* file, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType, unsigned long long) {
  return inContext([&] { *static_cast<int*>(file) = ::dup(static_cast<int>(handle)); });
}
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* file,
                                        CUmemAllocationHandleType) {
  return inContext([&] { *handle = ::dup(static_cast<int>(reinterpret_cast<intptr_t>(file))); });
}
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t, CUdeviceptr,
                             unsigned long long) {
  return inContext([&] { *address = reserve(size); });
}
CUresult cuMemAddressFree(CUdeviceptr, size_t) {
  return CUDA_SUCCESS;
}
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  return inContext([&] {
    gpu.blocks[address] = {Kind::Mapped, mapFile(static_cast<int>(handle), size), size, -1};
  });
}
CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* grant, size_t) {
  return inContext([&] {
    if (grant->flags == CU_MEM_ACCESS_FLAGS_PROT_READ) {
      ::mprotect(reach(address, size), size, PROT_READ);
    }
  });
}
// It does not wait for queued work, which then fails if it needed the block.
CUresult cuMemUnmap(CUdeviceptr address, size_t) {
  return inContext([&] { removeBlock(address); });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  const std::lock_guard guard(gpu.mutex);
  const auto* const entry = find(address, 1);
  for (unsigned index = 0; entry != nullptr && index < count; index++) {
    const auto set = [&]<typename T>(T value) { std::memcpy(values[index], &value, sizeof value); };
    const auto& [base, block] = *entry;
    switch (attributes[index]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        set(block.kind == Kind::Pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
        break;
      case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: set(block.kind == Kind::Own); break;
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: set(base); break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: set(block.size); break;
      default: set(0);
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) {
  return inContext([&] { *stream = &gpu.streams.emplace_back(); });
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return stream != nullptr || contexts > 0 ? give(context, kContext) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuStreamQuery(CUstream stream) {
  return inContext(
      [&] { return streamOf(stream).jobs.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; });
}
CUresult cuStreamSynchronize(CUstream stream) {
  const std::lock_guard guard(gpu.mutex);
  await([&] { return streamOf(stream).jobs.empty(); });
  return gpu.error;
}
CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams* operations,
                            unsigned) {
  CUresult result = CUDA_SUCCESS;
  for (const CUstreamBatchMemOpParams& next : std::span(operations, count)) {
    result = enqueue(stream, [next] {
      if (next.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32) {
        return flagAt(next.waitValue.address) >= next.waitValue.value;
      }
      flagAt(next.writeValue.address) = next.writeValue.value;
      return true;
    });
  }
  return result;
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return enqueue(stream, [=] {
    gpu.mutex.unlock();
    function(argument);
    gpu.mutex.lock();
    return true;
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return inContext([&] { stream->capture = std::make_unique<CUgraph_st>(); });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return inContext([&] { *graph = stream->capture.release(); });
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return inContext([&] {
    *status =
        streamOf(stream).capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus*, cuuint64_t*,
                                   CUgraph* graph, const CUgraphNode**, size_t*) {
  return inContext([&] { *graph = stream->capture.get(); });
}
CUresult cuUserObjectCreate(CUuserObject* owner, void* object, CUhostFn destroy, unsigned,
                            unsigned) {
  return give(owner, new CUuserObject_st{{object, destroy}});
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject owner, unsigned, unsigned) {
  return inContext([&] { graph->objects.push_back(owner->object); });
}
CUresult cuUserObjectRelease(CUuserObject owner, unsigned) {
  delete owner;
  return CUDA_SUCCESS;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long) {
  return give(instance, reinterpret_cast<CUgraphExec>(new CUgraph_st(*graph)));
}
CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  CUresult result = CUDA_SUCCESS;
  for (const Job& job : reinterpret_cast<CUgraph>(instance)->jobs) {
    result = enqueue(stream, job);
  }
  return result;
}
CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}
CUresult cuGraphExecDestroy(CUgraphExec instance) {
  return cuGraphDestroy(reinterpret_cast<CUgraph>(instance));
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) {
  return cuMemFree(address);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  return enqueue(stream, [=] {
    std::memset(reach(to, size), value, size);
    return true;
  });
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return enqueue(stream, [=] {
    char* const destination = reach(to, size);
    if (const char* const source = reach(from, size); gpu.error == CUDA_SUCCESS) {
      std::memcpy(destination, source, size);
    }
    return true;
  });
}
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* rows, CUstream stream) {
  return rows->srcPitch == rows->WidthInBytes && rows->dstPitch == rows->WidthInBytes
             ? cuMemcpyAsync(rows->dstDevice, rows->srcDevice, rows->Height * rows->WidthInBytes,
                             stream)
             : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  return inContext([&] { *module = nullptr; });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  return give(function, std::string_view(name) == GpuTurn::kKernel ? kTurnKernel : nullptr);
}
CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream stream, void** arguments, void**) {
  if (function == kTurnKernel) {
    return enqueue(stream, [turn = *static_cast<GpuTurn*>(arguments[0])] { return take(turn); });
  }
  return enqueue(stream, [job = *static_cast<GpuJob*>(arguments[0])] {
    run(job);
    return true;
  });
}

}  // extern "C"
// NOLINTEND(performance-no-int-to-ptr)
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
