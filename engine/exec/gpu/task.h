#pragma once

#include "cuda/pointers.h"
#include "cuda/pool.h"
#include "engine/exec/gpu.h"

namespace regloo::gpu {

/// For a request that has been checked. It calls the driver.
std::shared_ptr<GpuTask> makeTask(cuda::Gpu& gpu, const cuda::CallerStream& stream,
                                  const GpuRequest& request, std::shared_ptr<cuda::Pool> pool,
                                  NetState& net);

}  // namespace regloo::gpu
