#pragma once

#include <list>
#include <mutex>

#include "engine/exec/call_shape.h"
#include "engine/exec/gpu.h"

namespace regloo {

/// Where the two kinds of a schedule's scratch lie in one block, the wide first.
struct ScratchLayout {
  ScratchLayout(const CallShape& shape, const Schedule& schedule);

  size_t narrowAt;
  size_t bytes;
};

/// Keeps the needs of a group's recent shapes of call, so that asking for them again takes no
/// engine's lock. Any thread may use it. Both methods throw EnforceNotMet if the call is not valid.
class GpuNeedsCache {
 public:
  std::optional<GpuNeeds> find(const gloo::Call& call);
  /// The arguments are those of a CallShape.
  GpuNeeds add(const gloo::Call& call, int rank, const Topology& topology,
               gloo::AlgorithmKind forced);

 private:
  struct Entry {
    Entry(const gloo::Call& call, int rank, const Topology& topology, gloo::AlgorithmKind forced);

    CallShape shape;
    GpuNeeds needs;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // The latest used first.
};

/// See `GpuNeeds::batches`.
uint32_t batchesFor(size_t bytes);

}  // namespace regloo
