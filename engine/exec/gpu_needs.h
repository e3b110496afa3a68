#pragma once

#include "engine/exec/call_shape.h"
#include "engine/exec/gpu.h"

namespace regloo {

/// Where the two kinds of a schedule's scratch lie in one block, the wide first.
struct ScratchLayout {
  ScratchLayout(const CallShape& shape, const Schedule& schedule);

  size_t narrowAt;
  size_t bytes;
};

GpuNeeds gpuNeedsOf(const CallShape& shape, const Topology& topology, int rank);
/// See `GpuNeeds::batches`.
uint32_t batchesFor(size_t bytes);

}  // namespace regloo
