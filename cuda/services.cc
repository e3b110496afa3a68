#include "cuda/services.h"

#include "cuda/nic_memory.h"
#include "cuda/pointers.h"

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

}  // namespace regloo
