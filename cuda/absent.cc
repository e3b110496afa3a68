// Stands in for this folder in a build without CUDA.

#include "cuda/error.h"
#include "cuda/services.h"

namespace regloo {

void reduceOnGpu(gloo::DataType /*type*/, gloo::Op /*op*/, void* /*out*/, const void* /*left*/,
                 const void* /*right*/, size_t /*bytes*/, CUstream_st* /*stream*/) {
  cuda::throwAbsent();
}

std::shared_ptr<void> allocateOnGpu(size_t /*bytes*/, CUstream_st* /*stream*/) {
  cuda::throwAbsent();
}

void copyOnGpu(const StridedCopy& /*copy*/, CUstream_st* /*stream*/) {
  cuda::throwAbsent();
}

std::shared_ptr<void> scratchOnGpu(size_t /*bytes*/, const void* /*neighbour*/,
                                   CUstream_st* /*stream*/) {
  cuda::throwAbsent();
}

void synchronizeStream(const void* /*neighbour*/, CUstream_st* /*stream*/) {
  cuda::throwAbsent();
}

bool isCapturing(CUstream_st* /*stream*/) {
  return false;
}

bool isGpuPointer(const void* /*pointer*/) {
  return false;
}

gloo::transport::GpuMemory* memoryForNics() {
  return nullptr;
}

void withoutStrayContext(const std::function<void()>& action) {
  action();
}

std::string currentGpuBusId() {
  return {};
}

}  // namespace regloo
