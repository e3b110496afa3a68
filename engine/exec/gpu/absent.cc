// Stands in for this folder in a build without CUDA.

#include "cuda/error.h"
#include "engine/exec/gpu.h"

namespace regloo {

// NOLINTBEGIN(performance-unnecessary-value-param)
std::unique_ptr<GpuSite> GpuSite::make(
    NetState& /*net*/, std::function<void(gloo::transport::GpuMemory&)> /*probeNics*/) {
  cuda::throwAbsent();
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace regloo
