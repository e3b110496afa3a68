#include "cuda/services.h"

#include "cuda/nic_memory.h"
#include "cuda/pointers.h"
#include "os/shared_library.h"

namespace regloo {

void reduceOnGpu(gloo::DataType type, gloo::Op op, void* out, const void* left, const void* right,
                 size_t bytes, CUstream_st* stream) {
  for (const void* const pointer : {static_cast<const void*>(out), left, right}) {
    if (cuda::Allocation::holding(pointer).memoryType != CU_MEMORYTYPE_HOST) {
      cuda::BufferCheck(gloo::sizeOf(type)).add("the operand", pointer, bytes);
    }
  }
  const std::array sources{FoldSource{static_cast<const char*>(left)},
                           FoldSource{static_cast<const char*>(right)}};
  cuda::gpuOf(stream, out)
      .combine({type, op}, {static_cast<char*>(out)}, sources, bytes / gloo::sizeOf(type), stream);
}

gloo::transport::GpuMemory* memoryForNics() try {
  return &cuda::gpuOf(nullptr, nullptr).nicMemory();
} catch (const gloo::Exception&) {
  return nullptr;
}

std::string currentGpuBusId() {
  if (!SharedLibrary::isLoaded(cuda::kDriverFile)) {
    return {};
  }
  // Not through `driver`, which would initialise it.
  const SharedLibrary library(cuda::kDriverFile, "");
  decltype(&::cuCtxGetDevice) getDevice = nullptr;
  decltype(&::cuDeviceGetPCIBusId) getBusId = nullptr;
  library.findOptional("cuCtxGetDevice", getDevice);
  library.findOptional("cuDeviceGetPCIBusId", getBusId);
  CUdevice device = 0;
  std::array<char, 32> busId{};
  const bool found = getDevice != nullptr && getBusId != nullptr &&
                     getDevice(&device) == CUDA_SUCCESS &&
                     getBusId(busId.data(), busId.size(), device) == CUDA_SUCCESS;
  return found ? busId.data() : "";
}

}  // namespace regloo
