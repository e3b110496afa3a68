#pragma once

#include "cuda/mirror_pool.h"
#include "cuda/pointers.h"
#include "cuda/pool.h"
#include "engine/exec/gpu.h"

namespace regloo::gpu {

/// Each is null if the call has no use for it.
struct Pools {
  std::shared_ptr<cuda::Pool> onGpu;  ///< Or if the GPU had no room.
  std::shared_ptr<cuda::MirrorPool> mirrors;
};

/// For a request that has been checked. It calls the driver.
std::shared_ptr<GpuTask> makeTask(cuda::Gpu& gpu, const cuda::CallerStream& stream,
                                  const GpuRequest& request, Pools pools, NetState& net);

}  // namespace regloo::gpu
