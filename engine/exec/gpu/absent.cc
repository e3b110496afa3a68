// Stands in for this folder in a build without CUDA.

#include "cuda/error.h"
#include "engine/exec/gpu.h"

namespace regloo {

std::unique_ptr<GpuCall> openGpuCall(const gloo::Call& /*call*/, const CallShape& /*shape*/,
                                     int /*groupSize*/, NetState& /*net*/) {
  cuda::throwAbsent();
}

std::unique_ptr<GpuMessage> openGpuMessage(char* /*data*/, size_t /*size*/,
                                           gloo::DeviceStream /*stream*/, NetState& /*net*/) {
  cuda::throwAbsent();
}

}  // namespace regloo
