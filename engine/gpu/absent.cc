// Stands in for this folder in a build without CUDA.

#include "engine/gpu.h"
#include "gloo/common/error.h"

namespace regloo {
namespace {

[[noreturn]] void refuse() {
  throw gloo::InvalidOperationException(
      "This build of regloo has no CUDA support. Build it with nvcc on the PATH, or pass no stream"
      " for host memory.");
}

}  // namespace

std::unique_ptr<GpuCall> openGpuCall(const gloo::Call& /*call*/, const CallShape& /*shape*/,
                                     int /*groupSize*/, Agenda& /*agenda*/) {
  refuse();
}

std::unique_ptr<GpuMessage> openGpuMessage(const Message& /*message*/, Agenda& /*agenda*/) {
  refuse();
}

void reduceOnGpu(gloo::DataType /*type*/, gloo::Op /*op*/, void* /*out*/, const void* /*left*/,
                 const void* /*right*/, size_t /*bytes*/, CUstream_st* /*stream*/) {
  refuse();
}

gloo::transport::GpuMemory* memoryForCards() {
  return nullptr;
}

}  // namespace regloo
