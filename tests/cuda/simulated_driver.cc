// A libcuda.so.1 for machines without a GPU, strict where a GPU is. The host cannot touch its
// memory, a stray address is a lasting error, and queued work is done only some polls later.

#include "tests/cuda/simulated_driver.h"

#include <cuda.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <string>

struct CUstream_st {
  std::deque<std::function<bool()>> jobs;  // One that returns false holds up the rest.
  size_t done = 0;
};

struct CUevent_st {
  CUstream stream;
  size_t position;
};

namespace {

enum class Kind : uint8_t { Own, Pooled, Mapped, Pinned };

struct Block {
  Kind kind;
  char* bytes;
  size_t size;
  int file;
  unsigned long long id;
};

struct Handle {
  pid_t process;
  int file;
  size_t size;
};

struct Gpu {
  std::mutex mutex;
  std::map<CUdeviceptr, Block> blocks;
  std::list<CUstream_st> streams{1};  // The first is the default one.
  std::list<CUevent_st> events;
  void (*kernel)(const regloo::GpuJob&) = nullptr;
  CUresult error = CUDA_SUCCESS;
  unsigned long long allocations = 0;
  std::minstd_rand chance;  // A fixed rhythm could starve one of the streams polled in turn.
};
Gpu& gpu = *new Gpu;
thread_local int contexts = 0;

template <typename Action>
CUresult inContext(Action action) {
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

const std::pair<const CUdeviceptr, Block>* find(CUdeviceptr address, size_t size) {
  const auto after = gpu.blocks.upper_bound(address);
  const auto* const entry = after != gpu.blocks.begin() ? &*std::prev(after) : nullptr;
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

CUdeviceptr addBlock(Kind kind, size_t size, int file = ::memfd_create("gpu", MFD_CLOEXEC)) {
  if (kind != Kind::Mapped && ::ftruncate(file, size) != 0) {
    gpu.error = CUDA_ERROR_OUT_OF_MEMORY;
  }
  const int access = kind == Kind::Mapped ? PROT_READ : PROT_READ | PROT_WRITE;
  void* const bytes = ::mmap(nullptr, size, access, MAP_SHARED, file, 0);
  const auto address = reinterpret_cast<CUdeviceptr>(
      kind == Kind::Pinned ? bytes : ::mmap(nullptr, size, PROT_NONE, MAP_SHARED, file, 0));
  gpu.blocks[address] = {kind, static_cast<char*>(bytes), size, file, ++gpu.allocations};
  return address;
}

// Unlike a real driver it does not wait for queued work, which then fails if it needed the block.
CUresult removeBlock(CUdeviceptr address) {
  return inContext([&] {
    const Block block = gpu.blocks.extract(address).mapped();
    ::munmap(block.bytes, block.size);
    ::munmap(reinterpret_cast<void*>(address), block.size);
    ::close(block.file);
  });
}

CUstream_st& streamOf(CUstream stream) {
  return stream != nullptr ? *stream : gpu.streams.front();
}

CUresult enqueue(CUstream stream, std::function<bool()> job) {
  return inContext([&] { streamOf(stream).jobs.push_back(std::move(job)); });
}

size_t endOf(CUstream stream) {
  return streamOf(stream).done + streamOf(stream).jobs.size();
}

CUresult poll(CUstream_st& stream, size_t position) {
  if (stream.done < position && gpu.chance() % 4 == 0 && stream.jobs.front()()) {
    stream.jobs.pop_front();
    stream.done++;
  }
  return gpu.error != CUDA_SUCCESS ? gpu.error
         : stream.done < position  ? CUDA_ERROR_NOT_READY
                                   : CUDA_SUCCESS;
}

template <typename Query>
CUresult await(Query query) {
  CUresult result = query();
  while (result == CUDA_ERROR_NOT_READY) {
    result = query();
  }
  return result;
}

template <typename T, typename Value>
CUresult give(T* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

auto* const kContext = reinterpret_cast<CUcontext>(&gpu);

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
extern "C" {

void simulateKernelWith(void (*kernel)(const regloo::GpuJob& job)) {
  gpu.kernel = kernel;
}

CUresult cuInit(unsigned) {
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
  return give(value, attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED ||
                         attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED ||
                         attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS);
}
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget,
                                    CUflushGPUDirectRDMAWritesScope) {
  return inContext([] {});
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return give(context, kContext);
}
CUresult cuCtxPushCurrent(CUcontext) {
  return give(&contexts, contexts + 1);
}
CUresult cuCtxPopCurrent(CUcontext*) {
  return give(&contexts, contexts - 1);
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
CUresult cuMemGetHandleForAddressRange(void* file, CUdeviceptr address, size_t,
                                       CUmemRangeHandleType, unsigned long long) {
  return inContext([&] { *static_cast<int*>(file) = ::dup(gpu.blocks.at(address).file); });
}
CUresult cuMemFree(CUdeviceptr address) {
  return removeBlock(address);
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
      case CU_POINTER_ATTRIBUTE_BUFFER_ID: set(block.id); break;
      default: set(0);
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return inContext([&] {
    const Block& block = gpu.blocks.at(address);
    const Handle exported{::getpid(), block.file, block.size};
    std::memcpy(handle, &exported, sizeof exported);
  });
}
CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned) {
  return inContext([&] {
    Handle theirs{};
    std::memcpy(&theirs, &handle, sizeof theirs);
    const std::string path =
        "/proc/" + std::to_string(theirs.process) + "/fd/" + std::to_string(theirs.file);
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    return file < 0 ? CUDA_ERROR_INVALID_HANDLE
                    : give(address, addBlock(Kind::Mapped, theirs.size, file));
  });
}
CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return removeBlock(address);
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) {
  return inContext([&] { *stream = &gpu.streams.emplace_back(); });
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return stream != nullptr || contexts > 0 ? give(context, kContext) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return inContext([&] { *status = CU_STREAM_CAPTURE_STATUS_NONE; });
}
CUresult cuStreamQuery(CUstream stream) {
  return inContext([&] { return poll(streamOf(stream), endOf(stream)); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return await([&] { return cuStreamQuery(stream); });
}
CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned) {
  return enqueue(stream,
                 [=] { return *reinterpret_cast<std::atomic<uint32_t>*>(address) >= value; });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return inContext([&] { *event = &gpu.events.emplace_back(); });
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return inContext([&] { *event = {stream, endOf(stream)}; });
}
CUresult cuEventQuery(CUevent event) {
  return inContext([&] { return poll(streamOf(event->stream), event->position); });
}
CUresult cuEventSynchronize(CUevent event) {
  return await([&] { return cuEventQuery(event); });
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
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return inContext([&] { *function = nullptr; });
}
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream stream, void** arguments, void**) {
  return enqueue(stream, [job = *static_cast<regloo::GpuJob*>(arguments[0])]() mutable {
    const auto translate = [&](auto& operand) {
      const size_t bytes = job.arithmetic.wide && operand.partial != 0
                               ? job.count * gloo::detail::wideSizeOf(job.arithmetic.type)
                               : job.bytes;
      operand.data = reach(reinterpret_cast<CUdeviceptr>(operand.data), bytes);
    };
    translate(job.result);
    for (int source = 0; source < job.sourceCount; source++) {
      translate(job.sources[source]);
    }
    if (gpu.error == CUDA_SUCCESS) {
      gpu.kernel(job);
    }
    return true;
  });
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
